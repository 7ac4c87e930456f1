import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { checkCgroupMoves } from "../src/checks/cgroup-moves.ts";
import { checkNodeRelease } from "../src/checks/node-release.ts";
import { oldestSupportedGo, PINNED_GO } from "../src/setup/go-toolchain.ts";
import { isOlder, TO_BUILD_IMAGES, TO_RUN } from "../src/setup/requirements.ts";

describe("the checks of a machine", () => {
  it("warn of a Node from the day after its last fixes", () => {
    for (const [version, day, status] of [
      ["20.19.0", "2026-04-30", "ok"],
      ["20.19.0", "2026-05-01", "warn"],
      ["23.11.0", "2026-05-01", "warn"],
      ["22.20.0", "2027-01-01", "ok"],
      ["24.1.0", "2028-05-01", "warn"],
      ["27.0.0", "2030-03-31", "ok"],
      ["27.0.0", "2030-04-01", "warn"],
    ])
      assert.equal(checkNodeRelease(version, new Date(day))[0], status, `${version} on ${day}`);
  });

  it("take the two newest Go releases, and never ask for more than the pinned one", () => {
    const pinned = Number(PINNED_GO.version.split(".")[1]);
    const afterRelease = (minor) => new Date(Date.UTC(2026, 2 + 6 * (minor - 26)));
    const oldest = [-9, 0, 1, 9].map((later) => oldestSupportedGo(afterRelease(pinned + later)));
    assert.deepEqual(oldest, [pinned - 1, pinned - 1, pinned, pinned]);
    assert.equal(oldestSupportedGo(new Date(afterRelease(pinned + 1) - 1)), pinned - 1);
    assert.match(readFileSync("infra/guest/go.mod", "utf8"), new RegExp(`^go 1\\.${pinned - 1}$`, "m"));
  });

  it("warn of slow moves between cgroups only where a start makes one", () => {
    const plain = "cgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n";
    const favouring = plain.replace("nsdelegate", "nsdelegate,favordynmods");
    for (const [kernel, cgroupVersion, mounts, nxHugePages, status] of [
      ["6.1.0-50-amd64", 2, plain, "never", "warn"],
      ["6.12.9", 2, plain, undefined, "warn"],
      ["6.1.0-50-amd64", 2, favouring, "Y", "ok"],
      ["5.15.0-100-generic", 2, plain, "Y", "ok"],
      ["6.1.0-50-amd64", 1, plain, "Y", "warn"],
      ["6.1.0-50-amd64", 1, plain, "never", "ok"],
      ["6.1.0-50-amd64", 1, plain, undefined, "ok"],
    ])
      assert.equal(checkCgroupMoves({ kernel, cgroupVersion, mounts, nxHugePages })[0], status, `${kernel} ${mounts}`);
  });

  it("compare versions by their numbers", () => {
    const older = ["2.9.9", "2.9.10", "2.10.7", "10.0", "2.9"].map((version) => isOlder(version, "2.9.10"));
    assert.deepEqual(older, [true, false, false, false, true]);
  });

  it("ask for the versions that the docs name", () => {
    const page = readFileSync("docs/setup.md", "utf8");
    for (const [name, { oldest }] of Object.entries({ ...TO_RUN, ...TO_BUILD_IMAGES }))
      assert.ok(page.includes(oldest ? `\`${name}\` ${oldest}` : `\`${name}\``), name);
  });
});
