import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { mountSmallDisk } from "#testbed";
import { whileDiskHasRoom } from "../src/builds/watch-disk.ts";

describe("the builder's scratch space", () => {
  it("ends a build that reaches the disk's reserve, and begins none until there is room", async function () {
    this.timeout(60_000);
    const disk = await mountSmallDisk(100);
    const build = (work) => whileDiskHasRoom({ dir: disk.dir, signals: [] }, work);
    try {
      const filling = (signal) => disk.fill(4).then(() => sleep(50_000, undefined, { signal }));
      await assert.rejects(build(filling), { code: "disk_full" });
      await assert.rejects(
        build(() => assert.fail("it began")),
        { code: "disk_full" },
      );
      await disk.free();
      assert.equal(await build(async () => "built"), "built");
    } finally {
      await disk.remove();
    }
  });
});
