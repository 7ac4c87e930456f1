import assert from "node:assert/strict";
import fc from "fast-check";
import { grantMs, hasExpired, hearBus, hearNode, isWitness } from "#domain";

const leaseMs = 60_000;
const SECOND = 1000;

/** What a scheduler knows at second `now`, if the bus and the node answered at the seconds that the tests pick. */
function after(now, { busAnswers = () => true, nodeAnswers }) {
  let bus;
  let node;
  for (let second = 0; second <= now; second++) {
    const view = { leaseMs, nowMs: second * SECOND, bus };
    if (busAnswers(second)) bus = hearBus(view);
    if (nodeAnswers(second)) node = hearNode(node, view);
  }
  return [node, { leaseMs, nowMs: now * SECOND, bus }];
}

describe("leases", () => {
  it("runs out after a lease of silence, and not before", () => {
    const story = { nodeAnswers: (second) => second <= 10 };
    assert.deepEqual(
      [70, 71].map((now) => hasExpired(...after(now, story))),
      [false, true],
    );
  });

  it("does not run out while the scheduler is deaf, and starts again when it hears", () => {
    const story = { nodeAnswers: (second) => second <= 10, busAnswers: (second) => second <= 10 || second >= 500 };
    assert.deepEqual(
      [499, 500, 560, 561].map((now) => hasExpired(...after(now, story))),
      [false, false, false, true],
    );
  });

  it("gives a node that was never heard a whole lease from the scheduler's start", () => {
    const story = { nodeAnswers: () => false };
    assert.deepEqual(
      [60, 61].map((now) => hasExpired(...after(now, story))),
      [false, true],
    );
  });

  it("grants nothing that outlasts the scheduler's own last word with the bus by more than a grant", () => {
    const story = { nodeAnswers: () => true, busAnswers: (second) => second <= 10 };
    assert.deepEqual(
      [10, 30, 50, 90].map((now) => grantMs(after(now, story)[1])),
      [40_000, 20_000, 0, 0],
    );
    assert.equal(grantMs({ leaseMs, nowMs: 0 }), 0);
  });

  it("takes a node as a witness only when it has been heard for a whole lease, and still is", () => {
    const story = { nodeAnswers: (second) => second <= 100 || second >= 200 };
    assert.deepEqual(
      [59, 60, 160, 200, 259, 260].map((now) => isWitness(...after(now, story))),
      [false, true, false, false, false, true],
    );
  });

  it("leaves a third of the lease between the end of any grant and the loss of its node", () => {
    const ms = fc.integer({ min: 0, max: 200_000 });
    const property = fc.property(
      fc.integer({ min: 3000, max: 120_000 }),
      ms,
      ms,
      ms,
      (lease, sentMs, delayMs, nowMs) => {
        const heardMs = sentMs + delayMs;
        const view = (atMs) => ({ leaseMs: lease, nowMs: atMs, bus: { sinceMs: 0, lastMs: atMs } });
        const frozenMs = sentMs + grantMs(view(heardMs));
        return !hasExpired(hearNode(undefined, view(heardMs)), view(nowMs)) || nowMs - frozenMs > lease / 3;
      },
    );
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
