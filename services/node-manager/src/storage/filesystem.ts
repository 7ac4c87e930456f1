import { existsSync } from "node:fs";
import { chmod, mkdir, rename, stat, statfs, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { run } from "#host";

export const MIB = 1024 * 1024;
const BTRFS_MAGIC = 0x9123683e;
/** A write that fails below a loop device turns btrfs read-only, so this much of that filesystem is never counted. */
const RESERVE_BELOW_BYTES = 256 * MIB;
const MOUNT_OPTIONS = "loop,noatime,nodev,nosuid,noexec,discard=async";

export interface Filesystem {
  /** A folder on btrfs that only root can enter. */
  root: string;
  freeBytes(): Promise<number>;
  /** Throws `disk_full` unless the filesystem below the loop file can take `bytes`. btrfs refuses for itself. */
  requireRoom(bytes: number): Promise<void>;
}

/** Uses `dir` where it is on btrfs, and otherwise mounts a sparse file in it, unless that is mounted already. */
export async function openFilesystem(dir: string, sizeMib: number): Promise<Filesystem> {
  const { root, image } = pathsOf(dir);
  await mkdir(root, { recursive: true });
  const onLoop = existsSync(image) || (await statfs(root)).type >>> 0 !== BTRFS_MAGIC;
  if (onLoop && !(await isMounted(dir))) await mountImage(dir, sizeMib * MIB);
  await chmod(root, 0o700);

  const roomBelow = async (): Promise<number> =>
    onLoop ? Math.max(0, (await availableBytes(dir)) - RESERVE_BELOW_BYTES) : Number.POSITIVE_INFINITY;
  return {
    root,
    freeBytes: async () => Math.min(await availableBytes(root), await roomBelow()),
    async requireRoom(bytes) {
      const room = await roomBelow();
      if (room > bytes) return;
      throw diskFull(`${dir} has ${Math.floor(room / MIB)} MiB to spare, and ${Math.ceil(bytes / MIB)} MiB are needed`);
    },
  };
}

/** Unmounts the loop file, which frees its device, and keeps the data. Every VM must have ended. */
export async function releaseStorage(dir: string): Promise<void> {
  const { root, image } = pathsOf(dir);
  if (!existsSync(image) || !existsSync(root) || !(await isMounted(dir))) return;
  // A program that a killed node-manager left may hold it a moment longer.
  await run("umount", [root]).catch(() => run("umount", ["--lazy", root]));
}

/** Gives the code `disk_full` to every way of saying so, and leaves other errors as they are. */
export function nameDiskFull(error: unknown): unknown {
  const text = messageOf(error);
  return /No space left on device|ENOSPC|EDQUOT|os error 28/i.test(text) ? diskFull(text) : error;
}

function diskFull(detail: string): PaddockError {
  return new PaddockError(
    "disk_full",
    `the node's disk is full; delete sandboxes or snapshots, or add space (${detail})`,
  );
}

async function mountImage(dir: string, bytes: number): Promise<void> {
  const { root, image } = pathsOf(dir);
  if (!existsSync(image)) {
    const partial = `${image}.partial`;
    await writeFile(partial, "", { mode: 0o600 });
    await truncate(partial, bytes);
    await run("mkfs.btrfs", ["--quiet", "--nodiscard", "--metadata", "single", partial]);
    await rename(partial, image);
  }
  const grows = (await stat(image)).size < bytes;
  if (grows) await truncate(image, bytes);
  await run("mount", ["-t", "btrfs", "-o", MOUNT_OPTIONS, image, root]).catch((error: unknown) => {
    const advice = "a node needs root, loop devices and a kernel with btrfs";
    throw new PaddockError("unsupported_host", `${advice}: ${messageOf(error)}`, { cause: error });
  });
  if (grows) await run("btrfs", ["filesystem", "resize", "max", root]);
}

function pathsOf(dir: string): { root: string; image: string } {
  return { root: join(dir, "btrfs"), image: join(dir, "btrfs.img") };
}

async function isMounted(dir: string): Promise<boolean> {
  return (await stat(pathsOf(dir).root)).dev !== (await stat(dir)).dev;
}

async function availableBytes(path: string): Promise<number> {
  const { bavail, bsize } = await statfs(path);
  return bavail * bsize;
}
