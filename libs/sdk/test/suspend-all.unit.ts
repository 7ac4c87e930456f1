import assert from "node:assert/strict";
import { PaddockError } from "#errors";
import { suspendAll } from "../src/suspend-all.ts";

/** A server with one sandbox, which is awake again before each of these outcomes of its suspend. */
function serverWith(outcomes: ("done" | "failed")[]) {
  return {
    rpc: { nodes: {} },
    accept: async () => ({ operations: outcomes.length > 0 ? [{ sandboxId: "sbx-1" }] : [] }),
    async wait() {
      if (outcomes.shift() === "failed") throw new PaddockError("disk_full", "no room");
    },
  };
}

describe("suspending all sandboxes", () => {
  it("succeeds when the last try does", async () => {
    assert.deepEqual(await suspendAll(serverWith(["failed", "failed", "done"])), ["sbx-1"]);
    assert.deepEqual(await suspendAll(serverWith(["done", "done", "done"])), ["sbx-1"]);
  });

  it("gives up on a sandbox that fails three times, or is awake after three suspends", async () => {
    await assert.rejects(suspendAll(serverWith(Array(9).fill("failed"))), { code: "disk_full", message: /sbx-1/ });
    await assert.rejects(suspendAll(serverWith(Array(9).fill("done"))), { message: /keeps waking it/ });
  });
});
