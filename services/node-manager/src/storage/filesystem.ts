import { existsSync } from "node:fs";
import { chmod, mkdir, readFile, rename, stat, statfs, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { run } from "#host";

export const MIB = 1024 * 1024;
const BTRFS_MAGIC = 0x9123683e;
/** A write that fails below a loop device turns btrfs read-only, so this much of that filesystem is never counted. */
const RESERVE_BELOW_BYTES = 256 * MIB;
const WANTED_FREE_BYTES = 2048 * MIB;
export const SMALLEST_IMAGE_MIB = 256;
/** Well below the largest file that ext4 allows. */
const LARGEST_DEFAULT_IMAGE_MIB = 4 * 1024 * 1024;
/** `metadata_ratio` keeps data from taking every chunk, after which btrfs could not even delete. */
const MOUNT_OPTIONS = "loop,noatime,nodev,nosuid,noexec,discard=async,metadata_ratio=32";

export interface Filesystem {
  /** A folder on btrfs that only root can enter. */
  root: string;
  freeBytes(): Promise<number>;
  /** How far the free space is below 2 GiB, or below a tenth of a small filesystem. */
  shortfallBytes(): Promise<number>;
  /** Throws `disk_full` unless the filesystem below the loop file can take `bytes`. btrfs refuses for itself. */
  requireRoom(bytes: number): Promise<void>;
}

/** Uses `dir` where it is on btrfs, and otherwise mounts a sparse file in it, unless that is mounted already. */
export async function openFilesystem(dir: string, sizeMib: number | undefined): Promise<Filesystem> {
  const { root, image } = pathsOf(dir);
  await mkdir(root, { recursive: true });
  const onLoop = existsSync(image) || (await statfs(root)).type >>> 0 !== BTRFS_MAGIC;
  if (onLoop && !(await isMounted(dir))) await mountImage(dir, sizeMib);
  await chmod(root, 0o700);

  const roomBelow = async (): Promise<number> =>
    onLoop ? Math.max(0, (await availableBytes(dir)) - RESERVE_BELOW_BYTES) : Number.POSITIVE_INFINITY;
  const uuid = (await run("findmnt", ["--noheadings", "--first-only", "--output", "UUID", "--target", root])).trim();
  const freeBytes = async (): Promise<number> =>
    Math.max(0, Math.min(await availableBytes(root), await roomBelow()) - (await unwrittenBytes(uuid)));
  const { blocks, bsize } = await statfs(root);
  return {
    root,
    freeBytes,
    shortfallBytes: async () => Math.min(WANTED_FREE_BYTES, (blocks * bsize) / 10) - (await freeBytes()),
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

async function mountImage(dir: string, sizeMib: number | undefined): Promise<void> {
  const { root, image } = pathsOf(dir);
  if (!existsSync(image)) {
    const partial = `${image}.partial`;
    await writeFile(partial, "", { mode: 0o600 });
    // By default btrfs fills up, which it survives, before the filesystem below does.
    const fittingMib = Math.max(SMALLEST_IMAGE_MIB, Math.floor(((await availableBytes(dir)) * 0.8) / MIB));
    await truncate(partial, (sizeMib ?? Math.min(fittingMib, LARGEST_DEFAULT_IMAGE_MIB)) * MIB);
    await run("mkfs.btrfs", ["--quiet", "--nodiscard", partial]);
    await rename(partial, image);
  }
  const bytes = (sizeMib ?? 0) * MIB;
  const grows = (await stat(image)).size < bytes;
  if (grows) await truncate(image, bytes);
  await run("mount", ["-t", "btrfs", "-o", MOUNT_OPTIONS, image, root]).catch((error: unknown) => {
    const advice = "a node needs root, loop devices and a kernel with btrfs";
    throw new PaddockError("unsupported_host", `${advice}: ${messageOf(error)}`, { cause: error });
  });
  // Otherwise every page is cached twice. Not every filesystem below allows it.
  const device = (await run("findmnt", ["--noheadings", "--output", "SOURCE", "--mountpoint", root])).trim();
  await run("losetup", ["--direct-io=on", device]).catch(() => {});
  if (!grows) return;
  // `mount` takes up a device that another mount namespace has kept busy, with its old size.
  await run("losetup", ["--set-capacity", device]);
  await run("btrfs", ["filesystem", "resize", "max", root]);
}

function pathsOf(dir: string): { root: string; image: string } {
  return { root: join(dir, "btrfs"), image: join(dir, "btrfs.img") };
}

async function isMounted(dir: string): Promise<boolean> {
  return (await stat(pathsOf(dir).root)).dev !== (await stat(dir)).dev;
}

/** What is still in the page cache. `statfs` counts it as free. */
async function unwrittenBytes(uuid: string): Promise<number> {
  return Number(await readFile(`/sys/fs/btrfs/${uuid}/allocation/data/bytes_may_use`, "utf8").catch(() => 0));
}

async function availableBytes(path: string): Promise<number> {
  const { bavail, bsize } = await statfs(path);
  return bavail * bsize;
}
