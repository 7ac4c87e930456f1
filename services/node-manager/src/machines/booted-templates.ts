import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { inSpan, newId } from "#service";
import type { MachineSize, VmmInfo } from "#vmm";
import type { NodeStorage } from "../storage/index.ts";
import { createSharedWork } from "../storage/shared-work.ts";
import type { Machines } from "./machines.ts";

export interface BootedTemplates {
  /** The snapshot of a template just after its boot, at one size. The first caller makes it, and the rest wait. */
  ensure(digest: string, size: MachineSize, signal: AbortSignal): Promise<string>;
}

export function createBootedTemplates(parts: {
  machines: Machines;
  storage: NodeStorage;
  vmm: VmmInfo;
  /** Of the kernel and the initramfs. */
  guestHash: string;
}): BootedTemplates {
  const { machines, storage, vmm, guestHash } = parts;

  function keyOf(digest: string, { cpus, memoryMib }: MachineSize): string {
    const inputs = [digest, cpus, memoryMib, guestHash, vmm.compatibility, vmm.bootSettings];
    return createHash("sha256").update(JSON.stringify(inputs)).digest("hex");
  }

  const boots = createSharedWork(async (job, signal) => {
    const [digest, cpus, memoryMib]: [string, number, number] = JSON.parse(job);
    const size = { cpus, memoryMib };
    const id = newId("boot");
    const machine = await machines.start({ snapshotId: digest, size, hostname: "template", signal });
    try {
      await machine.guest.flush(signal);
      await machine.vm.pause(signal);
      await machines.save(machine, { id, tenant: "", size, bootedKey: keyOf(digest, size), withMemory: true, signal });
    } finally {
      await machines.remove(machine);
    }
    machines.storeInBackground(id);
  });

  return {
    async ensure(digest, size, signal) {
      for (;;) {
        const id = storage.findBooted(keyOf(digest, size));
        if (id) return id;
        const job = JSON.stringify([digest, size.cpus, size.memoryMib]);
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
