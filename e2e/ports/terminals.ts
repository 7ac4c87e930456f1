import assert from "node:assert/strict";
import { readUntil, type Shared } from "./guest.ts";

const terminal = { columns: 100, rows: 30 };

export function terminals(shared: Shared): void {
  it("gives a command a controlling terminal that its user owns, and all of its output", async () => {
    const line = 'stty size </dev/tty; stat -c %U "$(tty)"; echo "$TERM" >&2; seq 20000; exit 3';
    const { stdout, stderr, exitCode } = await shared.sandbox.run(line, { terminal });
    const numbers = Array.from({ length: 20_000 }, (_, index) => index + 1);
    assert.equal(stdout, ["30 100", "user", "xterm-256color", ...numbers, ""].join("\r\n"));
    assert.deepEqual([stderr, exitCode], ["", 3]);
  });

  it("types the end of the input, also after an unfinished line", async () => {
    assert.match((await shared.sandbox.run(["wc", "-c"], { terminal, stdin: "abc" })).stdout, /abc3\r\n$/);
  });

  it("resizes a shell, signals its foreground job, and takes keys from two clients", async () => {
    const { sandbox } = shared;
    await using shell = await sandbox.shell({ terminal });
    await shell.write(`sh -c 'trap "stty size" WINCH; echo job-$((1+1)); while :; do sleep 0.1; done'\n`);
    await readUntil(shell, /job-2/);
    await shell.resize({ columns: 61, rows: 17 });
    await readUntil(shell, /17 61/);
    await shell.kill("SIGTERM");
    await readUntil(shell, /Terminated/);

    const second = await sandbox.attach(shell.id);
    assert.equal(second.terminal, true);
    await second.write("kept=$((6*7))\n");
    await shell.write('echo "is $kept"; exit 9\n');
    assert.match(await readUntil(second, /is 42/), /job-2/);
    assert.equal((await second.wait()).exitCode, 9);
  });

  it("refuses a size out of range, and to resize a command with no terminal", async () => {
    const { sandbox } = shared;
    for (const columns of [0, 1.5, 10_001]) {
      await assert.rejects(sandbox.shell({ terminal: { columns, rows: 24 } }), { code: "invalid_argument" });
    }
    await using piped = await sandbox.start(["sleep", "60"]);
    await assert.rejects(piped.resize(terminal), { code: "invalid_argument", message: /no terminal/ });
  });
}
