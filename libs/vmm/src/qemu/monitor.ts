import { constants } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { PaddockError } from "#errors";
import { jailFiles, type Monitor } from "../backend.ts";
import { markData, noPages, pageBytes } from "../snapshot/memory.ts";
import { qemuStatus, qmp } from "./qmp.ts";

export const qemuMonitor: Monitor = {
  pause: async (vm, signal) => void (await qmp(vm.root, "stop", {}, signal)),
  resume: async (vm, signal) => void (await qmp(vm.root, "cont", {}, signal)),

  async save({ pid, root, size }, { kind }, signal) {
    if ((await qemuStatus(root, signal)) === "running")
      throw new PaddockError("wrong_state", "the VM must be paused first");
    // Despite its name this needs no Xen. Unlike a migration it leaves out memory that is mapped privately.
    await qmp(root, "xen-save-devices-state", { filename: `/${jailFiles.state}`, live: false }, signal);

    const pages = noPages(size.memoryMib);
    const base = await open(`/proc/${pid}/fd/0`, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      const offset = await findMapping(pid, (await base.stat({ bigint: true })).ino, pages.length * pageBytes);
      if (kind === "full") await markData(base, pages);
      await markWritten(pid, offset, pages);
      return { source: await open(`/proc/${pid}/mem`), offset, pages };
    } finally {
      await base.close();
    }
  },
};

/** The address of the guest's memory in QEMU. */
async function findMapping(pid: number, inode: bigint, bytes: number): Promise<number> {
  const maps = await readFile(`/proc/${pid}/maps`, "utf8");
  for (const [, start, end] of maps.matchAll(new RegExp(`^(\\w+)-(\\w+) rw-p 0+ \\S+ ${inode} `, "gm"))) {
    if (Number(`0x${end}`) - Number(`0x${start}`) === bytes) return Number(`0x${start}`);
  }
  throw new PaddockError("vmm_failed", "it does not map the guest's memory file");
}

/** A page of a private mapping turns anonymous when it is first written, and stays so. */
async function markWritten(pid: number, address: number, pages: Uint8Array): Promise<void> {
  const [present, swapped, fromFile] = [0x80, 0x40, 0x20];
  const entries = Buffer.alloc(8 * 65_536);
  const pagemap = await open(`/proc/${pid}/pagemap`);
  try {
    for (let first = 0; first < pages.length; first += entries.length / 8) {
      const length = Math.min(entries.length, 8 * (pages.length - first));
      const { bytesRead } = await pagemap.read(entries, 0, length, 8 * (address / pageBytes + first));
      if (bytesRead !== length) throw new PaddockError("vmm_failed", "its memory ends early");
      for (let entry = 0; entry < length / 8; entry++) {
        const flags = entries.readUInt8(8 * entry + 7);
        if (flags & (present | swapped) && !(flags & fromFile)) pages[first + entry] = 1;
      }
    }
  } finally {
    await pagemap.close();
  }
}
