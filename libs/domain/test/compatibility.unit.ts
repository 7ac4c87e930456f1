import assert from "node:assert/strict";
import { create } from "@bufbuild/protobuf";
import { VmmSchema } from "#proto/events/v1/types_pb";
import { Story } from "./given.ts";

describe("a wake on another host", () => {
  const on = (kernel: string) =>
    create(VmmSchema, { compatibility: "firecracker 1.17", host: { cpuStepping: "1", cpuFlags: ["avx2"], kernel } });

  /** A sandbox that was suspended on Linux 6.8, and whose wake has been placed. */
  function waking(kernel: string, allowReboot: boolean) {
    const story = new Story();
    story.when({ kind: "place", nodeId: "node-1", vmm: on("6.8") });
    story.finish().ask("suspend");
    story.finish().ask("wake", { allowReboot });
    assert.deepEqual(story.action.need.source.host, on("6.8").host);
    story.when({ kind: "place", nodeId: "node-2", vmm: on(kernel) });
    const { fromDisk, mayReboot } = story.step.goal.value;
    return { story, fromDisk, mayReboot };
  }

  it("never gives up the memory unasked", () => {
    const { fromDisk, mayReboot } = waking("6.12", false);
    assert.deepEqual([fromDisk, mayReboot], [false, false]);
  });

  it("boots the disk at once where the memory is known not to load", () =>
    assert.equal(waking("6.1", true).fromDisk, true));

  it("otherwise tries the memory, and takes the node's word on what became of it", () => {
    for (const lost of [false, true]) {
      const { story, fromDisk, mayReboot } = waking("6.12", true);
      assert.deepEqual([fromDisk, mayReboot], [false, true]);
      story.report({ fromDisk: lost });
      assert.deepEqual([story.state, story.sandbox.memoryLost], ["running", lost]);
    }
  });
});
