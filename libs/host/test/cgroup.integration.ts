import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Cgroup, findHierarchy, run, topCgroup } from "#host";
import { eventually } from "#testbed";

describe("a cgroup", () => {
  let top: Cgroup;
  beforeEach(async () => {
    top = await topCgroup(`paddock-test-${randomBytes(4).toString("hex")}`);
  });
  afterEach(() => top.remove());

  async function runWithin(limits: object, line: string) {
    const cgroup = top.child(randomBytes(4).toString("hex"));
    await cgroup.create({ cpus: 1, memoryMib: 256, tasks: 32, ...limits });
    return run("sh", ["-ec", `for file; do echo 0 >$file; done; ${line}`, "sh", ...cgroup.joinFiles]);
  }

  it("caps memory", async () => {
    const line = "dd if=/dev/zero of=/dev/null bs=64M count=1";
    await runWithin({}, line);
    await assert.rejects(runWithin({ memoryMib: 16 }, line), /status 137|SIGKILL/);
  });

  it("caps tasks", async () => {
    const line = "for i in 1 2 3 4 5 6 7 8; do sleep 60 >/dev/null 2>&1 & done";
    await runWithin({}, line);
    await assert.rejects(runWithin({ tasks: 4 }, line), /fork/);
  });

  it("has its weight for CPU time, and for disks where the kernel has the controller", async () => {
    const { version, hasIo, roots } = await findHierarchy();
    const cgroup = top.child("heavy");
    await cgroup.create({ cpus: 1, memoryMib: 64, tasks: 8, weight: 4 });
    const folder = dirname(cgroup.joinFiles.find((file) => file.startsWith(`${roots.cpu}/`)));
    const read = (name: string) => readFileSync(join(folder, name), "utf8").trim();
    assert.equal(read(version === 1 ? "cpu.shares" : "cpu.weight"), version === 1 ? "4096" : "400");
    const weighsDisks = hasIo && existsSync(join(roots.cpu, "io.cost.qos"));
    if (weighsDisks) assert.equal(read("io.weight"), "default 400");
  });

  it("is removed with every process below it, also twice at once", async () => {
    const cgroup = top.child("a").child("b");
    await cgroup.create({ cpus: 0.5, memoryMib: 64, tasks: 8 });
    const child = spawn("sleep", ["600"]);
    await cgroup.add(child.pid);
    await eventually(async () => assert.deepEqual(await cgroup.pids(), [child.pid]));
    const [ending] = await Promise.all([once(child, "exit"), top.remove(), top.remove()]);
    assert.deepEqual(ending, [null, "SIGKILL"]);
    assert.deepEqual(top.joinFiles.filter(existsSync), []);
  });

  it("has no name that leads elsewhere", () => {
    for (const name of ["", "..", "a/b"]) assert.throws(() => top.child(name), { code: "invalid_argument" });
  });
});
