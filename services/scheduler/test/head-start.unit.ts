import assert from "node:assert/strict";
import { createHeadStart } from "../src/sandboxes/head-start.ts";

describe("an operation's head start", () => {
  async function eventAdvances(headStart, id: string): Promise<boolean> {
    let advanced = false;
    await headStart.onEvent(id, async () => (advanced = true));
    return advanced;
  }

  it("spares the event its work, and only once", async () => {
    const headStart = createHeadStart();
    headStart.onHint("a", async () => {});
    assert.deepEqual([await eventAdvances(headStart, "a"), await eventAdvances(headStart, "a")], [false, true]);
  });

  it("leaves the work to the event when the hint is lost or fails", async () => {
    const headStart = createHeadStart();
    headStart.onHint("failing", () => Promise.reject(new Error("Postgres is away")));
    assert.ok(await eventAdvances(headStart, "failing"));
    assert.ok(await eventAdvances(headStart, "lost"));
  });

  it("takes only a few hints at once, and leaves the others to their events", async () => {
    const headStart = createHeadStart();
    let running = 0;
    for (let id = 0; id < 100; id++) headStart.onHint(String(id), () => new Promise(() => running++));
    assert.equal(running, 8);
    assert.ok(await eventAdvances(headStart, "8"));
  });
});
