import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { PaddockError } from "#errors";
import { bootstrapDebian } from "./bootstrap-debian.ts";
import { ensureEntry, type Progress } from "./cache.ts";
import { KERNEL_FILES, KERNEL_RECIPE, kernelDir } from "./kernel-builds.ts";
import { runProgram, runRootScript } from "./run-program.ts";

export function ensureKernel(progress: Progress, dir: string = kernelDir()): Promise<void> {
  return ensureEntry(dir, KERNEL_FILES, async ({ output, scratch }) => {
    progress("Fetching Debian's cloud kernel for the guests");
    const root = join(scratch, "root");
    await bootstrapDebian({ ...KERNEL_RECIPE, variant: "extract", root, progress });
    await runRootScript('mv "$1"/boot/vmlinuz-* "$2/vmlinuz"; mv "$1/lib/modules" "$3"', [root, scratch, output]);
    const packed = join(scratch, "vmlinux.lz4");
    await writeFile(packed, kernelPayload(await readFile(join(scratch, "vmlinuz"))));
    await runProgram(["lz4", "-dq", packed, join(output, "vmlinux")]);
  });
}

/** Both VMMs boot the ELF file that a bzImage holds. The offsets are those of Linux's x86 boot protocol. */
export function kernelPayload(image: Buffer): Buffer {
  if (image.length >= 0x250 && image.toString("latin1", 0x202, 0x206) === "HdrS") {
    const start = (image.readUInt8(0x1f1) + 1) * 512 + image.readUInt32LE(0x248);
    // The last four bytes are the unpacked size, which is no part of the LZ4 stream.
    const payload = image.subarray(start, start + image.readUInt32LE(0x24c) - 4);
    if (payload.toString("hex", 0, 4) === "02214c18") return payload;
  }
  throw new PaddockError("setup_failed", "Debian's kernel is not an LZ4 bzImage any more; upgrade Paddock");
}
