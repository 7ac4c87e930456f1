import { statSync } from "node:fs";
import { mkdir, rm, statfs } from "node:fs/promises";
import { join } from "node:path";
import { run } from "#host";
import type { TestCluster } from "#testbed/cluster";

/** A file system that this run made. No other is ever filled. */
export interface Disk {
  name: string;
  /** The process that writes to it. */
  owner: string;
  isMounted(): boolean;
  fill(): Promise<void>;
  free(): Promise<void>;
}

const ROOMY = "size=8g";
/** What a node's disk has left, which differs so that each stage of a snapshot gets to fail. */
const LEFT_MIB = [0, 16, 200];
const MIB = 2 ** 20;

/** Moves a folder that nothing has open onto a tmpfs, which is full once it is shrunk to what it holds. */
export async function moveToOwnDisk({ dir, beforeRemoval }: TestCluster, name: string): Promise<Disk> {
  const path = join(dir, name);
  await mkdir(path, { recursive: true });
  const script = `cd "$1" && mount -t tmpfs -o ${ROOMY} chaos "$1" && cp -a --no-target-directory . "$1"`;
  await run("sh", ["-c", script, "sh", path]);
  beforeRemoval(() => run("umount", ["--lazy", path]));
  const resize = (size: string): Promise<unknown> => run("mount", ["-o", `remount,${size}`, path]);
  return {
    name,
    owner: name.replace(/\/.*/, ""),
    isMounted: () => true,
    async fill() {
      // The kernel refuses a size below what has been written since.
      for (let spare = 1; ; spare *= 8) {
        const { blocks, bfree, bsize } = await statfs(path);
        try {
          return void (await resize(`size=${(blocks - bfree + spare) * bsize}`));
        } catch (error) {
          if (spare * bsize > 256 * MIB) throw error;
        }
      }
    },
    free: async () => void (await resize(ROOMY)),
  };
}

/** A node's btrfs, in its own loop file. The ballast is only allocated, so it takes nothing from the disk below. */
export function volumesOf({ dir }: TestCluster, nodeId: string): Disk {
  const root = join(dir, nodeId, "btrfs");
  const ballast = join(root, "ballast");
  const isMounted = (): boolean => statSync(root).dev !== statSync(dir).dev;
  let turn = 0;
  return {
    name: `${nodeId}'s volumes`,
    owner: nodeId,
    isMounted,
    async fill() {
      if (!isMounted()) throw new Error(`${root} is not mounted`);
      const { bavail, bsize } = await statfs(root);
      const length = bavail * bsize - (LEFT_MIB[turn++ % LEFT_MIB.length] ?? 0) * MIB;
      await run("fallocate", ["--length", String(Math.max(1, length)), ballast]).catch((error: Error) => {
        if (!error.message.includes("No space left")) throw error;
      });
    },
    async free() {
      await rm(ballast, { force: true });
      await run("btrfs", ["filesystem", "sync", root]);
    },
  };
}
