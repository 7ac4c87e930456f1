import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { topCgroup } from "#host";
import { eventually } from "#testbed/eventually";
import { createVmmDriver } from "#vmm";
import { filesOf, scale, sh, size, soon } from "./lab.ts";
import type { Shared } from "./suite.ts";

export function saving(shared: Shared) {
  it("has room for a second copy of the guest's memory, and only until the save has ended", async () => {
    const { lab, booted } = shared;
    const vm = await lab.start("restore", booted);
    const [limitFile] = (await topCgroup(lab.place.cgroup)).child(`vm-${vm.id}`).memoryLimitFiles();
    const limitMib = async () => Number(await readFile(limitFile, "utf8")) / 2 ** 20;
    const usual = await limitMib();
    await vm.pause(soon());

    // A VMM that stands still keeps the save from ending.
    process.kill(vm.pid, "SIGSTOP");
    const saved = vm.snapshot({ ...filesOf(vm.volume), kind: "diff", signal: soon() });
    await eventually(async () => (await limitMib()) > usual + size.memoryMib, { timeoutMs: 30_000 * scale });
    process.kill(vm.pid, "SIGCONT");
    await saved;
    assert.equal(await limitMib(), usual);

    const nowhere = { memoryPath: "/absent/memory", statePath: "/absent/state" };
    await assert.rejects(vm.snapshot({ ...nowhere, kind: "full", signal: soon() }), { code: "vmm_failed" });
    assert.equal(await limitMib(), usual);
  });

  it("keeps the room for a save whose node-manager has died, until the VMM answers the next one", async () => {
    const { lab, booted } = shared;
    const started = await lab.start("restore", booted);
    const cgroup = (await topCgroup(lab.place.cgroup)).child(`vm-${started.id}`);
    const limitMib = async () => Number(await readFile(cgroup.memoryLimitFiles()[0], "utf8")) / 2 ** 20;
    const [usual, processes] = [await limitMib(), (await cgroup.pids()).length];
    await started.pause(soon());
    process.kill(started.pid, "SIGSTOP");

    const job = JSON.stringify({ options: lab.optionsWith(), files: filesOf(started.volume) });
    const script = join(import.meta.dirname, "save-and-wait.ts");
    const saver = spawn(process.execPath, ["--import", "tsx", script, job], { stdio: "inherit" });
    const died = once(saver, "exit");
    try {
      await eventually(async () => (await limitMib()) > usual, { timeoutMs: 120_000 * scale });
    } finally {
      saver.kill("SIGKILL");
      await died;
    }

    const [vm] = await (await createVmmDriver(lab.optionsWith())).adopt();
    const resumed = vm.resume(soon());
    assert.ok((await limitMib()) > usual + size.memoryMib);
    process.kill(vm.pid, "SIGCONT");
    await resumed;
    assert.equal(await limitMib(), usual);
    assert.equal(await sh(started, "cat /memory/mark"), "booted");
    // A guard that stayed would lower the limit in the middle of a later save.
    await eventually(async () => (await cgroup.pids()).length <= processes, { timeoutMs: 30_000 * scale });
    await vm.stop();
    await started.exited;
  });
}
