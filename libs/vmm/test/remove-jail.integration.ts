import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { removeJail } from "../src/jail/jail.ts";

describe("a jail", () => {
  it("is removed even if a grant writes the watchdog's file meanwhile", async () => {
    for (let round = 0; round < 5; round++) {
      const folder = await mkdtemp(join(tmpdir(), "paddock-jail-"));
      // The removal has listed the folder once `until` is gone, and is still busy with the deep one.
      await mkdir(join(folder, "root/".repeat(40)), { recursive: true });
      await writeFile(join(folder, "until"), "1");
      const removal = removeJail({ folder, cgroup: { remove: async () => {} } });
      while (existsSync(join(folder, "until"))) await nextTurn();
      await Promise.all([removal, writeFile(join(folder, "until"), "2").catch(() => {})]);
      assert.equal(existsSync(folder), false);
    }
  });
});
