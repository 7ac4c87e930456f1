import assert from "node:assert/strict";
import { translateEvents } from "../src/e2b/sandbox/processes.ts";

describe("a command's stream for E2B's clients", () => {
  async function kindsOf(from: bigint, ...offsets: bigint[]) {
    async function* native() {
      yield { event: { kind: { case: "started", value: { pid: 1 } } } };
      for (const offset of offsets)
        yield { event: { kind: { case: "stdout", value: { offset, data: Buffer.from("ab") } } } };
      yield { event: { kind: { case: "exited", value: { code: 0 } } } };
    }
    const kinds = [];
    for await (const { event } of translateEvents(native(), { stdout: from, stderr: 0n })) kinds.push(event.event.case);
    return kinds;
  }

  it("ends with the exit if its output is whole from where it began", async () => {
    assert.deepEqual(await kindsOf(4n, 4n, 6n), ["start", "data", "data", "end"]);
  });

  it("ends with an error if output was dropped", async () => {
    await assert.rejects(kindsOf(0n, 0n, 9n), { code: "output_lost", message: /^7 bytes of stdout/ });
    await assert.rejects(kindsOf(0n, 1n), { code: "output_lost" });
  });
});
