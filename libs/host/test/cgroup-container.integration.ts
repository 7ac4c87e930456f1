import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { build } from "esbuild";
import { findHierarchy, run, topCgroup } from "#host";
import { skip } from "../../testbed/src/skip.ts";

/** As Docker does for a privileged container, this makes a cgroup that has processes the top of a new namespace. */
const IN_CONTAINER = `echo 0 >"$1"; shift
exec unshare --cgroup sh -ec '
  umount "$1"; mount -t cgroup2 none "$1"; cd "$1"; shift
  sleep 600 &
  /bin/echo +memory 2>&1 >cgroup.subtree_control || true
  "$@"
  grep ^0:: /proc/$!/cgroup' sh "$@"`;

describe("cgroups in a container", function () {
  this.timeout(600_000);

  it("have their limits, though the container's top cgroup held processes, which run on", async function () {
    const { version, roots } = await findHierarchy();
    if (version !== 2) skip(this, "this machine has cgroup v1; `npm run kvm-host -- --mocha` runs it on v2");
    const entryPoints = [join(import.meta.dirname, "in-container.ts")];
    const { outputFiles } = await build({ entryPoints, bundle: true, platform: "node", format: "esm", write: false });
    const top = await topCgroup(`paddock-test-${randomBytes(4).toString("hex")}`);
    try {
      const container = top.child("container");
      await container.create({ cpus: 2, memoryMib: 1024, tasks: 256 });
      const argv = [...container.joinFiles, roots.cpu, process.execPath, "--input-type=module"];
      const output = await run(
        "unshare",
        ["--pid", "--fork", "--mount-proc", "sh", "-ec", IN_CONTAINER, "sh", ...argv],
        { input: outputFiles[0].text },
      );
      const [control, ...rest] = output.trim().split("\n");
      assert.match(control, /busy/, "the kernel refuses while the processes are there");
      assert.deepEqual(rest, ["ran killed /init", "0::/init"]);
    } finally {
      await top.remove();
    }
  });
});
