// How large a node's loop file should be. The rules are pure, and `loop-file.ts` acts on them.
export const MIB = 1024 * 1024;
export const SMALLEST_IMAGE_MIB = 256;
/** Well below the largest file that ext4 allows. */
const LARGEST_DEFAULT_BYTES = 4 * 1024 * 1024 * MIB;
/** With less free space btrfs flushes early: at 2 GiB, the scattered writes of a save took twice as long. */
const HEADROOM_BYTES = 4096 * MIB;
/** The file keeps this much for VMs to run in, beside the chunk that a shrink takes out of use while it moves it. */
const LEAST_HEADROOM_BYTES = 640 * MIB;
const LARGEST_CHUNK_BYTES = 1024 * MIB;
const LEAST_STEP_BYTES = 64 * MIB;

export interface LoopView {
  sizeBytes: number;
  /** What btrfs can still write. */
  freeBytes: number;
  /** What the file system below has above its reserve. It can be negative. */
  spareBelowBytes: number;
  /** What the saves and downloads in progress may still write. */
  promisedBytes: number;
  /** The operator's limit on the size. */
  limitBytes?: number;
  /** How many nodes have their loop files on the file system below. */
  nodeCount: number;
}

/** By default the nodes together take up to 80% of the space that they have or could have, in equal shares. */
export function growthLimitOf({ sizeBytes, spareBelowBytes, limitBytes, nodeCount }: LoopView): number {
  const shareBytes = spareBelowBytes / nodeCount;
  const largest = limitBytes ?? Math.min(LARGEST_DEFAULT_BYTES, 0.8 * (sizeBytes + shareBytes));
  return Math.max(0, Math.min(largest - sizeBytes, shareBytes));
}

/** The size to change to, in whole MiB, or nothing while the present one will do. */
export function chooseSize(view: LoopView): number | undefined {
  const { sizeBytes, freeBytes, spareBelowBytes, promisedBytes, nodeCount } = view;
  // On a disk that is running short, half of what is left stays below for the store and the builder.
  const halfOfRest = (freeBytes - promisedBytes + spareBelowBytes / nodeCount) / 2;
  const least = LEAST_HEADROOM_BYTES + Math.min(LARGEST_CHUNK_BYTES, sizeBytes / 10);
  const headroom = Math.min(HEADROOM_BYTES, Math.max(least, halfOfRest));
  const lacking = promisedBytes + headroom - freeBytes;
  const inMib = (bytes: number): number => Math.floor(bytes / MIB) * MIB;
  if (lacking > headroom / 4) {
    const step = Math.min(lacking, growthLimitOf(view));
    return step >= LEAST_STEP_BYTES ? inMib(sizeBytes + step) : undefined;
  }
  return -lacking > headroom / 2 ? inMib(sizeBytes + lacking) : undefined;
}
