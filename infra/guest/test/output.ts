import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { read, signal, soon } from "./start-guest.ts";

const MIB = 2 ** 20;

export function describeOutput(the) {
  it("streams 50 MB whole", async () => {
    const { stdout } = await the.guest.run(String.raw`head -c 50000000 /dev/zero | tr '\0' x; echo END`);
    assert.ok(stdout.equals(Buffer.from(`${"x".repeat(50_000_000)}END\n`)));
  });

  it("holds a command for a reader that stalls or leaves, and resumes before the bytes in flight", async () => {
    const { client, sh, start } = the.guest;
    const events = start(`head -c ${12 * MIB} /dev/zero; touch finished`, { id: "slow" })[Symbol.asyncIterator]();
    let pulled = 0;
    while (pulled < 3 * MIB) pulled += (await events.next()).value.kind.value.data?.length ?? 0;
    const written = async () => Number(await sh("sed -n 's/wchar: //p' /proc/$(pgrep -x head)/io"));
    await soon(async () => (await written()) > pulled);
    await sleep(500);
    await events.return();
    await sleep(500);
    assert.ok((await written()) < pulled + 1.25 * MIB);
    const { offsets, stdout } = await read(client.attachProcess({ id: "slow", stdoutOffset: 5n }, signal));
    assert.deepEqual([offsets[0], stdout.length], [5, 12 * MIB - 5]);
  });

  it("drops a detached command's oldest output, and shows the gap", async () => {
    const { client, run } = the.guest;
    await run(`head -c ${9 * MIB} /dev/zero; echo kept >&2`, { id: "loud", detached: true });
    assert.equal((await client.waitProcess("loud", signal)).code, 0);
    const { offsets, stdout, stderr } = await read(client.attachProcess({ id: "loud" }, signal));
    assert.deepEqual([offsets[0], stdout.length, String(stderr)], [MIB, 8 * MIB, "kept\n"]);
  });
}
