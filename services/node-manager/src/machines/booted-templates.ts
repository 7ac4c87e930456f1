import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { messageOf } from "#errors";
import { inSpan, type Logger, newId } from "#service";
import type { VmmInfo } from "#vmm";
import type { Credentials } from "../credentials/index.ts";
import type { NodeStorage } from "../storage/index.ts";
import { createSharedWork } from "../storage/shared-work.ts";
import { isFailedLoad, type Machine, type Machines, type SandboxSize } from "./machines.ts";

export interface BootedTemplates {
  /** The snapshot of a template just after its boot and start command, at one size. The first caller makes it, and the rest wait. */
  ensure(digest: string, size: SandboxSize, signal: AbortSignal): Promise<string>;
  /** Starts a machine from that snapshot. If the snapshot no longer loads, the template is booted again. */
  start(digest: string, options: Omit<Parameters<Machines["start"]>[0], "snapshotId">): Promise<Machine>;
}

/** A node on which nothing restores must not boot a template for every create. */
const BOOT_AGAIN_EVERY_MS = 300_000;

export function createBootedTemplates(parts: {
  machines: Machines;
  storage: NodeStorage;
  credentials: Pick<Credentials, "rootCertificate">;
  vmm: VmmInfo;
  /** Of the kernel and the initramfs. */
  guestHash: string;
  log: Logger;
}): BootedTemplates {
  const { machines, storage, credentials, vmm, guestHash, log } = parts;
  const bootedAgainMs = new Map<string, number>();

  async function keyOf(
    digest: string,
    { cpus, memoryMib, diskMib = 0 }: SandboxSize,
    signal: AbortSignal,
  ): Promise<string> {
    const root = await credentials.rootCertificate(signal);
    const inputs = [digest, cpus, memoryMib, diskMib, guestHash, vmm.compatibility, vmm.bootSettings, root];
    return createHash("sha256").update(JSON.stringify(inputs)).digest("hex");
  }

  const boots = createSharedWork(async (job, signal) => {
    const [digest, cpus, memoryMib, diskMib]: [string, number, number, number] = JSON.parse(job);
    const size = { cpus, memoryMib, diskMib };
    const id = newId("boot");
    const bootedKey = await keyOf(digest, size, signal);
    const machine = await machines.start({ snapshotId: digest, size, hostname: "template", signal });
    try {
      await inSpan("node.start-up", {}, () => machine.guest.startUp(machines.scaled(1), signal));
      await machine.guest.warmUp(signal);
      await machine.guest.flush(signal);
      await machine.vm.pause(signal);
      await machines.save(machine, { id, tenant: "", size, bootedKey, withMemory: true, signal });
    } finally {
      await machines.remove(machine);
    }
    machines.storeInBackground(id);
  });

  const boot = (job: string, signal: AbortSignal): Promise<void> =>
    inSpan("node.boot-template", {}, () => boots.run(job, signal));

  async function ensure(digest: string, size: SandboxSize, signal: AbortSignal): Promise<string> {
    for (;;) {
      const id = storage.findBooted(await keyOf(digest, size, signal));
      if (id) return id;
      await boot(jobOf(digest, size), signal);
    }
  }

  function mayBootAgain(job: string): boolean {
    const nowMs = performance.now();
    for (const [other, atMs] of bootedAgainMs) if (nowMs - atMs > BOOT_AGAIN_EVERY_MS) bootedAgainMs.delete(other);
    if (boots.isRunning(job)) return true;
    if (bootedAgainMs.has(job)) return false;
    bootedAgainMs.set(job, nowMs);
    return true;
  }

  return {
    ensure,
    async start(digest, options) {
      const { size, signal } = options;
      const snapshotId = await ensure(digest, size, signal);
      try {
        return await machines.start({ ...options, snapshotId });
      } catch (error) {
        if (signal.aborted || !isFailedLoad(error)) throw error;
        // Another start may have replaced the snapshot by now. The newest is the one that is found, and kept.
        if ((await ensure(digest, size, signal)) === snapshotId) {
          const job = jobOf(digest, size);
          if (!mayBootAgain(job)) throw error;
          log.warn({ snapshotId, reason: messageOf(error) }, "a booted template did not load; booting it again");
          await boot(job, signal).catch((failure: unknown) => {
            // A boot that was called off has shown nothing, so the next start may try.
            if (signal.aborted) bootedAgainMs.delete(job);
            throw failure;
          });
        }
        return machines.start({ ...options, snapshotId: await ensure(digest, size, signal) });
      }
    },
  };
}

function jobOf(digest: string, { cpus, memoryMib, diskMib = 0 }: SandboxSize): string {
  return JSON.stringify([digest, cpus, memoryMib, diskMib]);
}

export async function hashFiles(paths: string[]): Promise<string> {
  const hash = createHash("sha256");
  for (const path of paths) for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}
