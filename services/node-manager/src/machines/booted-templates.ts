import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { inSpan, newId } from "#service";
import type { VmmInfo } from "#vmm";
import type { Credentials } from "../credentials/index.ts";
import type { NodeStorage } from "../storage/index.ts";
import { createSharedWork } from "../storage/shared-work.ts";
import type { Machines, SandboxSize } from "./machines.ts";

export interface BootedTemplates {
  /** The snapshot of a template just after its boot and start command, at one size. The first caller makes it, and the rest wait. */
  ensure(digest: string, size: SandboxSize, signal: AbortSignal): Promise<string>;
}

export function createBootedTemplates(parts: {
  machines: Machines;
  storage: NodeStorage;
  credentials: Pick<Credentials, "rootCertificate">;
  vmm: VmmInfo;
  /** Of the kernel and the initramfs. */
  guestHash: string;
}): BootedTemplates {
  const { machines, storage, credentials, vmm, guestHash } = parts;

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

  return {
    async ensure(digest, size, signal) {
      for (;;) {
        const id = storage.findBooted(await keyOf(digest, size, signal));
        if (id) return id;
        const job = JSON.stringify([digest, size.cpus, size.memoryMib, size.diskMib ?? 0]);
        await inSpan("node.boot-template", {}, () => boots.run(job, signal));
      }
    },
  };
}

export async function hashFiles(paths: string[]): Promise<string> {
  const hash = createHash("sha256");
  for (const path of paths) for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}
