import { mkdir, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createKeyedQueue, type Logger } from "#service";
import { checkStorageId, fileNames, type Manifest, parseManifest } from "#snapshot-format";
import { deleteSlot, isReadOnly, subvolumeOf } from "./slots.ts";

export interface LocalSnapshot {
  readonly manifest: Manifest;
  /** Its last use, on the clock of `performance.now()`. */
  usedAtMs: number;
  /** Its upload has been put off, and begins at once if a descendant's does. */
  putOff?: boolean;
  /** What the store last said. Until it has, the snapshot counts as needed and as not stored. */
  verdict?: { needed: boolean; stored?: { baseId: string; bytes: number } };
}

/** The node's read-only snapshots. */
export interface Shelf {
  readonly snapshots: ReadonlyMap<string, LocalSnapshot>;
  slotOf(id: string): string;
  /** Unless the snapshot is here, lets `fill` make its slot. A failure leaves nothing. */
  add(id: string, fill: (slot: string) => Promise<Omit<LocalSnapshot, "usedAtMs">>): Promise<void>;
  /** Takes it off the shelf before it returns its promise. */
  remove(id: string): Promise<void>;
  /** Keeps the snapshots, those that arrive meanwhile too, until `work` has settled. Counts as a use. */
  whilePinned<T>(ids: string[], work: () => Promise<T>): Promise<T>;
  pinnedIds(): string[];
}

export async function openShelf(dir: string, log: Logger): Promise<Shelf> {
  await mkdir(dir, { recursive: true });
  const snapshots = new Map<string, LocalSnapshot>();
  const pins = new Set<{ ids: string[] }>();
  const queue = createKeyedQueue();
  const slotOf = (id: string): string => join(dir, checkStorageId(id));

  for (const id of await readdir(dir)) {
    // A snapshot turns read-only last, so any other was cut short.
    if (!(await isReadOnly(slotOf(id)))) {
      await deleteSlot(slotOf(id));
      continue;
    }
    try {
      snapshots.set(id, { manifest: await readManifest(slotOf(id)), usedAtMs: 0 });
    } catch (error) {
      log.warn({ err: error, snapshotId: id }, "a snapshot's manifest cannot be read; it is left as it is");
    }
  }

  return {
    snapshots,
    slotOf,
    add: (id, fill) =>
      queue.run(id, async () => {
        if (snapshots.has(id)) return;
        const slot = slotOf(id);
        try {
          await deleteSlot(slot);
          snapshots.set(id, { ...(await fill(slot)), usedAtMs: performance.now() });
        } catch (error) {
          await deleteSlot(slot);
          throw error;
        }
      }),
    remove(id) {
      snapshots.delete(id);
      return queue.run(id, async () => (snapshots.has(id) ? undefined : deleteSlot(slotOf(id))));
    },
    async whilePinned(ids, work) {
      const pin = { ids };
      pins.add(pin);
      try {
        return await work();
      } finally {
        pins.delete(pin);
        for (const snapshot of ids.map((id) => snapshots.get(id))) if (snapshot) snapshot.usedAtMs = performance.now();
      }
    },
    pinnedIds: () => [...pins].flatMap(({ ids }) => ids),
  };
}

export async function readManifest(slot: string): Promise<Manifest> {
  return parseManifest(await readFile(join(subvolumeOf(slot), fileNames.manifest), "utf8"));
}
