// This runs in a container's top cgroup, and prints what became of two programs under a memory limit.
import { readFileSync } from "node:fs";
import { topCgroup } from "../src/cgroup.ts";
import { run } from "../src/run.ts";

const top = await topCgroup("paddock-vms");
const line = "for file; do echo 0 >$file; done; dd if=/dev/zero of=/dev/null bs=64M count=1";
const outcomes = await Promise.all(
  [256, 16].map(async (memoryMib) => {
    const cgroup = top.child(`vm-${memoryMib}`);
    await cgroup.create({ cpus: 1, memoryMib, tasks: 8 });
    return run("sh", ["-ec", line, "sh", ...cgroup.joinFiles]).then(
      () => "ran",
      (error) => (/status 137|SIGKILL/.test(error.message) ? "killed" : error.message),
    );
  }),
);
await top.remove();
console.log(...outcomes, readFileSync("/proc/self/cgroup", "utf8").match(/^0::(.*)/m)[1]);
