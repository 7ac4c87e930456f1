import assert from "node:assert/strict";
import { randomBytes, randomInt, randomUUID } from "node:crypto";
import { chmod, mkdir, mkdtemp, readdir, readlink, rm, statfs } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { AGENT_PORT, createGuestClient } from "#guest-client";
import { run, topCgroup } from "#host";
import { createVmmDriver, releaseVms, type Vm, vmmSettings } from "#vmm";
import { setup } from "../../../../infra/local/src/setup/index.ts";

export const scale = Number(process.env.PADDOCK_DEADLINE_SCALE ?? 1);
export const soon = (seconds = 120) => AbortSignal.timeout(seconds * 1000 * scale);
export const size = { cpus: 1, memoryMib: 512 };

export const guestOf = (vm: Vm) => createGuestClient({ dial: (signal) => vm.dial(AGENT_PORT, signal) });

/** Runs a shell line as the guest's root, expects success, and returns its output. */
export async function sh(vm: Vm, line: string) {
  const output = { stdout: "", stderr: "" };
  const command = { id: randomUUID(), argv: ["sh", "-ec", line], user: "root" };
  for await (const { kind } of guestOf(vm).startProcess(command, soon())) {
    if (kind.case === "stdout" || kind.case === "stderr") output[kind.case] += Buffer.from(kind.value.data);
    if (kind.case === "exited") assert.deepEqual([kind.value.code, kind.value.signal], [0, ""], output.stderr);
  }
  return output.stdout.trim();
}

export const filesOf = (subvolume: string) => ({
  diskPath: join(subvolume, "disk.ext4"),
  memoryPath: join(subvolume, "memory"),
  statePath: join(subvolume, "state"),
});

export type Lab = Awaited<ReturnType<typeof createLab>>;
export type LabVm = Vm & { volume: string };

/** A driver, and volumes and read-only snapshots on btrfs as a node has them. The space in the path is meant. */
export async function createLab(vmm: string) {
  const { kernelPath, initramfsPath, baseTemplateDir } = await setup();
  const dir = await mkdtemp(join(tmpdir(), "paddock vmm-"));
  const volumes = join(dir, "volumes");
  const needsLoop = (await statfs(dir)).type !== 0x9123683e;
  await mkdir(volumes);
  if (needsLoop) {
    await run("truncate", ["--size=16G", join(dir, "btrfs")]);
    await run("mkfs.btrfs", ["--quiet", join(dir, "btrfs")]);
    await run("mount", ["-o", "loop", join(dir, "btrfs"), volumes]);
  }
  const place = { dir: join(dir, "jails"), cgroup: `paddock-test-${randomBytes(4).toString("hex")}` };
  const optionsWith = (env = {}) => {
    const settings = z.object(vmmSettings).parse({ ...process.env, PADDOCK_VMM: vmm, ...env });
    return { settings, kernelPath, initramfsPath, ...place };
  };
  const firstUid = randomInt(2 ** 30, 2 ** 30 + 2 ** 28);
  const subvolumes = [join(volumes, "base")];
  const started: Vm[] = [];
  let count = 0;

  async function clone(source: string, ...flags: string[]) {
    const path = join(volumes, String(++count));
    await run("btrfs", ["subvolume", "snapshot", ...flags, source, path]);
    subvolumes.push(path);
    return path;
  }

  async function close() {
    await releaseVms(place);
    if (needsLoop) await run("umount", [volumes]);
    else await run("btrfs", ["subvolume", "delete", ...subvolumes]);
    await rm(dir, { recursive: true });
  }

  const driver = await (async () => {
    await run("btrfs", ["subvolume", "create", subvolumes[0]]);
    await run("cp", ["--sparse=always", join(baseTemplateDir, "disk.ext4"), subvolumes[0]]);
    return createVmmDriver(optionsWith());
  })().catch((error) => close().then(() => Promise.reject(error)));

  const lab = {
    dir,
    place,
    driver,
    base: subvolumes[0],
    optionsWith,
    started,
    clone,
    close,
    /** What starts a VM on a new clone of `source`, from its memory if it has any. */
    async plan(source: string) {
      const volume = await clone(source);
      const { diskPath } = filesOf(volume);
      return { ...filesOf(source), id: `test-${count}`, uid: firstUid + count, size, signal: soon(), diskPath, volume };
    },
    async start(how: "boot" | "restore", source: string, by = driver): Promise<LabVm> {
      const plan = await lab.plan(source);
      const vm = await by[how](plan);
      started.push(vm);
      await guestOf(vm)
        .restore({ hostname: plan.id }, soon(60))
        .catch(async (error) => assert.fail(`${error.message}\n${await vm.consoleTail()}`));
      return { ...vm, volume: plan.volume };
    },
    async snapshot(vm: LabVm, kind: "full" | "diff") {
      await vm.pause(soon());
      await vm.snapshot({ ...filesOf(vm.volume), kind, signal: soon() });
      await chmod(filesOf(vm.volume).memoryPath, 0o444);
      const snapshot = await clone(vm.volume, "-r");
      await vm.resume(soon());
      return snapshot;
    },
    stopAll: () => Promise.all(started.splice(0).map((vm) => vm.stop())),
    /** The jails, the cgroups, and the network namespaces that this process holds. */
    async leftovers() {
      const fds = await readdir("/proc/self/fd");
      const links = await Promise.all(fds.map((fd) => readlink(`/proc/self/fd/${fd}`).catch(() => "")));
      const cgroups = await (await topCgroup(place.cgroup)).children();
      return [...(await readdir(place.dir)), ...cgroups, ...links.filter((link) => /^net:|\/tun$/.test(link))];
    },
  };
  return lab;
}
