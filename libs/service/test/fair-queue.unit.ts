import assert from "node:assert/strict";
import { setImmediate as settle } from "node:timers/promises";
import { createFairQueue } from "#service";

/** Jobs are named "a1", "a2", "b1": the letter is the tenant. Each runs until it is finished. */
function queueOf(options) {
  const refusal = (tenant) => new Error(`${tenant} is refused`);
  const queue = createFairQueue({ slots: 1, maxWaiting: 100, maxWaitingForOne: 100, refusal, ...options });
  const [started, refused, ends] = [[], [], new Map()];
  const work = (name) => new Promise((resolve, reject) => started.push(name) && ends.set(name, { resolve, reject }));
  return {
    started,
    refused,
    add(names: string, signal = new AbortController().signal) {
      for (const name of names.split(" ")) queue.run(name[0], signal, () => work(name)).catch(() => refused.push(name));
      return settle();
    },
    finish(name: string, how = "resolve") {
      ends.get(name)[how]();
      return settle();
    },
  };
}

describe("a fair queue", () => {
  it("serves tenants in turn, and each one's work in order", async () => {
    const { add, finish, started } = queueOf({});
    await add("a1 a2 a3 a4 b1 b2 c1");
    for (let index = 0; index < 6; index++) await finish(started[index]);
    assert.equal(started.join(" "), "a1 a2 b1 c1 a3 b2 a4");
  });

  it("gives a free slot to the tenant that holds the fewest, also after work that failed", async () => {
    const { add, finish, started } = queueOf({ slots: 3 });
    await add("a1 a2 a3 a4 b1 b2");
    await finish("a1", "reject");
    await finish("b1");
    assert.equal(started.join(" "), "a1 a2 a3 b1 b2");
  });

  it("keeps slots from one tenant for the others", async () => {
    const { add, started } = queueOf({ slots: 3, slotsForOne: 2 });
    await add("a1 a2 a3 b1");
    assert.equal(started.join(" "), "a1 a2 b1");
  });

  it("refuses beyond a tenant's bound, and beyond its own at the cost of the longest line", async () => {
    const { add, refused } = queueOf({ maxWaiting: 4, maxWaitingForOne: 3 });
    await add("a1 a2 a3 a4 a5");
    assert.deepEqual(refused, ["a5"]);
    await add("b1 c1");
    assert.deepEqual(refused, ["a5", "a4"]);
  });

  it("drops work whose caller has left, unless it runs", async () => {
    const { add, finish, started, refused } = queueOf({});
    const caller = new AbortController();
    await add("a1 a2", caller.signal);
    await add("a3");
    caller.abort();
    await finish("a1");
    assert.deepEqual([started, refused], [["a1", "a3"], ["a2"]]);
  });

  it("takes the slot back from work that stalls", async () => {
    const queue = createFairQueue({ slots: 1, maxWaiting: 1, maxWaitingForOne: 1, holdMs: 1, refusal: Error });
    const { signal } = new AbortController();
    void queue.run("a", signal, () => new Promise(() => {}));
    assert.equal(await queue.run("b", signal, async () => "ran"), "ran");
  });
});
