import assert from "node:assert/strict";
import * as e2b from "e2b";

const { Sandbox } = e2b;
const options = { requestTimeoutMs: 300_000, timeoutMs: 900_000 };
const sandbox = await Sandbox.create({ ...options, idempotencyKey: "round-trip" });
assert.equal((await sandbox.commands.run("echo hi | tee /dev/shm/note")).stdout, "hi\n");
assert.equal(await sandbox.pause(), true);
assert.equal((await sandbox.getInfo()).state, "paused");
const again = await Sandbox.connect(sandbox.sandboxId, options);
assert.equal(await again.files.read("/dev/shm/note"), "hi\n");

// What only the newest client has.
const isNewest = Boolean(again.commands.streamInput);
if (isNewest) {
  assert.equal((await Sandbox.create({ ...options, idempotencyKey: "round-trip" })).sandboxId, sandbox.sandboxId);
  const cat = await again.commands.run("cat", { background: true, stdin: true });
  const input = again.commands.streamInput(cat.pid);
  for (const word of ["one ", "two"]) await input.send(word);
  await input.close();
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "one two");

  const shell = await again.pty.create({ cols: 80, rows: 24, onData: () => {} });
  const keys = again.pty.streamInput(shell.pid);
  await keys.send("exit 7\n");
  await keys.close();
  await assert.rejects(shell.wait(), { exitCode: 7 });
}

assert.equal(await again.kill(), true);
assert.equal(await sandbox.isRunning(), false);
if (isNewest) await assert.rejects(sandbox.commands.run("true"), e2b.SandboxNotRunningError);
console.log("done");
