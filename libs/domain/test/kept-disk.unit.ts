import assert from "node:assert/strict";
import { dueRequest, earliestDueMs, heldSnapshots, tombstone } from "#domain";
import { MachineState } from "#proto/node/v1/control_pb";
import { after, running } from "./given.ts";

const KEPT = { machine: MachineState.GONE, diskKept: true };
const due = ({ sandbox, nowMs }) => dueRequest(sandbox, nowMs, nowMs)?.kind;
const lastRun = ({ events }) => events.findLast(({ payload }) => payload.case === "sandboxRunning").payload.value;

function crash(story, fields = {}) {
  story.report({ ...KEPT, ...fields });
  return story;
}

function lose(story) {
  story.when({ kind: "node-lost", nodeId: story.sandbox.nodeId });
  return story;
}

function wake(story, value = {}, nodeId = "node-1") {
  const id = story.ask("wake", value);
  story.finish(nodeId);
  return id;
}

describe("a disk whose VM has ended", () => {
  for (const [name, given] of Object.entries({
    "that never had a snapshot": () => running(),
    "that has an older snapshot": () => after("checkpoint"),
    "that was paused": () => after("pause"),
  })) {
    it(`is what a sandbox ${name} wakes from, with word that its memory is gone`, () => {
      const story = crash(given());
      assert.deepEqual([story.state, story.sandbox.diskKept, tombstone(story.sandbox, 1)], ["failed", true, undefined]);
      const id = wake(story);
      const { source, memoryLost } = lastRun(story);
      assert.deepEqual([story.outcome(id), source.id, source.hasMemory, memoryLost], ["ok", `snap-${id}`, false, true]);
      assert.deepEqual([story.sandbox.diskKept, story.sandbox.memoryLost], [false, true]);
    });
  }

  for (const kind of ["suspend", "stop", "checkpoint", "fork", "rollback", "move"]) {
    it(`is kept when the VM ends during a ${kind}`, () => {
      const story = after("checkpoint");
      const id = story.ask(kind, { children: [{}], source: { id: "snap-op-2" }, fromNodeId: "node-1" });
      assert.equal(crash(story).outcome(id), "sandbox_gone");
      const waking = wake(story);
      assert.equal(lastRun(story).source.id, `snap-${waking}`);
    });
  }

  it("goes to the store unasked, is held meanwhile, and only then frees its node", () => {
    const story = crash(running());
    assert.equal(due(story), "salvage");
    const id = story.ask("salvage", {}, "salvage");
    assert.ok(heldSnapshots(story.sandbox).includes(`snap-${id}`));
    story.finish();
    const { nodeId, restorePoint } = story.sandbox;
    assert.deepEqual([story.state, nodeId, restorePoint.id, due(story)], ["failed", "", `snap-${id}`, undefined]);
  });

  it("stays on its node when it cannot be stored, and is tried again", () => {
    const story = crash(after("checkpoint"));
    story.ask("salvage", {}, "salvage");
    crash(story, { failure: { code: "disk_full" } });
    const id = story.ask("wake");
    assert.equal(crash(story, { failure: { code: "store_unavailable" } }).outcome(id), "store_unavailable");
    assert.deepEqual([story.sandbox.nodeId, tombstone(story.sandbox, 1), due(story)], ["node-1", undefined, undefined]);
    story.nowMs += 60_000;
    assert.equal(due(story), "salvage");
  });

  it("is stored by a drain, which does not wake the sandbox", () => {
    const story = crash(running());
    const id = story.ask("move", { fromNodeId: "node-1" }, "drain");
    story.finish();
    assert.deepEqual([story.outcome(id), story.state, story.sandbox.nodeId], ["ok", "failed", ""]);
    assert.equal(story.sandbox.restorePoint.id, `snap-${id}`);
  });

  it("becomes the evidence of a quarantine, which no reboot escapes", () => {
    const story = running();
    story.quarantine();
    crash(story, { rebooted: true });
    assert.equal(due(story), "quarantine");
    const id = story.quarantine();
    story.finish();
    assert.equal(story.events.at(-2).payload.value.snapshot.id, `snap-${id}`);
    assert.deepEqual([story.state, due(story)], ["failed", undefined]);
  });

  it("gives way to a rollback, but is still there if that fails", () => {
    const story = crash(after("checkpoint"));
    const failing = story.ask("rollback", { source: { id: "snap-op-2" } });
    while (story.step) story.report();
    story.when({ kind: "no-place", failure: { code: "no_capacity" } });
    assert.equal(story.sandbox.restorePoint.id, `snap-${failing}`);
    story.ask("rollback", { source: { id: "snap-op-2" } });
    assert.equal(lastRun(story.finish()).source.id, "snap-op-2");
  });

  it("goes with a delete", () => {
    const story = crash(running());
    story.ask("delete");
    assert.equal(story.step.goal.case, "release");
    assert.deepEqual(heldSnapshots(story.finish().sandbox), []);
  });

  it("is lost with its node, and found with it", () => {
    const story = lose(crash(after("checkpoint"), { rebooted: true }));
    assert.deepEqual([story.state, due(story)], ["lost", undefined]);
    assert.throws(() => story.ask("wake"), { code: "wrong_state" });
    const id = wake(crash(story));
    assert.equal(lastRun(story).source.id, `snap-${id}`);
  });

  it("is not taken from an epoch that has been replaced", () => {
    const story = lose(after("checkpoint"));
    wake(story, { force: true }, "node-2");
    assert.deepEqual(story.report({ ...KEPT, epoch: 1 }, "node-1"), []);
    assert.ok(tombstone(story.sandbox, 1));
  });

  it("is woken unasked after a reboot or with automatic recovery, ever later while that repeats", () => {
    for (const [story, rebooted] of [
      [running(), true],
      [running({ autoRecover: true }), false],
    ]) {
      const waits = Array.from({ length: 4 }, () => {
        crash(story, { rebooted });
        const fromMs = story.nowMs;
        if (due(story) === "salvage") {
          story.ask("salvage", {}, "salvage");
          story.nowMs = earliestDueMs(story.finish().sandbox);
        }
        assert.equal(due(story), "wake");
        story.ask("wake", { force: true }, "recovery");
        story.finish();
        return (story.nowMs - fromMs) / 1000;
      });
      assert.deepEqual(waits, [0, 5, 10, 20]);
    }
  });
});

describe("a finished rollback", () => {
  for (const local of [false, true]) {
    it(`to a ${local ? "local" : "stored"} checkpoint is what a lost sandbox wakes from`, () => {
      const story = running();
      const good = `snap-${story.ask("checkpoint", { local })}`;
      story.finish().ask("checkpoint");
      story.finish().ask("rollback", { source: { id: good } });
      wake(lose(story.finish()), { force: true }, "node-2");
      assert.equal(lastRun(story).source.id, good);
    });
  }
});

describe("the copy that a lost sandbox may still have", () => {
  function waking() {
    const story = lose(after("checkpoint"));
    const id = story.ask("wake", { force: true });
    assert.equal(story.action.need.notNodeId, "node-1");
    return { story: story.place("node-2"), id };
  }

  it("gets its tombstone only once another VM runs", () => {
    const { story } = waking();
    assert.equal(tombstone(story.sandbox, 1), undefined);
    assert.deepEqual(story.report(), ["sandboxReleased", "sandboxRunning", "operationFinished"]);
    assert.ok(tombstone(story.sandbox, 1));
  });

  for (const [name, fail] of Object.entries({
    fails: (story) => story.report({ machine: MachineState.GONE, failure: { code: "snapshot_not_found" } }),
    "loses its node too": lose,
  })) {
    it(`runs on when the wake ${name}`, () => {
      const { story, id } = waking();
      fail(story);
      assert.notEqual(story.outcome(id) ?? "ok", "ok");
      assert.deepEqual([story.state, story.sandbox.nodeId, tombstone(story.sandbox, 1)], ["lost", "node-1", undefined]);
      assert.ok(tombstone(story.sandbox, 2));
      assert.deepEqual(story.report(), ["sandboxRunning"]);
      wake(lose(story), { force: true }, "node-2");
      assert.equal(story.sandbox.epoch, 3);
    });
  }

  it("goes with a delete that overtakes the wake", () => {
    const { story } = waking();
    story.ask("delete");
    assert.deepEqual([story.state, story.sandbox.nodeId], ["deleted", ""]);
    assert.ok(tombstone(story.sandbox, 1) && tombstone(story.sandbox, 2));
  });
});
