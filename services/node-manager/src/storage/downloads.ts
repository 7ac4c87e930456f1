import { mkdir, mkdtemp, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { PaddockError, toPaddockError } from "#errors";
import type { ObjectContents, SnapshotObject } from "#proto/node/v1/store_pb";
import { inSpan } from "#service";
import { decompress, OBJECT_FORMAT, openPart, PART_BYTES } from "#snapshot-format";
import type { Filesystem } from "./filesystem.ts";
import { checkReceived, receiveStream } from "./receive.ts";
import { createSharedWork, type SharedWork } from "./shared-work.ts";
import type { Shelf } from "./shelf.ts";
import { commitFilesystem, deleteSlot } from "./slots.ts";
import type { StoreClient } from "./store-client.ts";
import { transferredBytes } from "./transferred-bytes.ts";

interface Located {
  id: string;
  object: SnapshotObject;
  contents: ObjectContents;
}

const PARALLEL_DOWNLOADS = 4;

/** Brings a snapshot to the shelf, after those of its bases that are not there. The caller pins it. */
export async function openDownloads(parts: {
  shelf: Shelf;
  filesystem: Filesystem;
  store: StoreClient;
}): Promise<SharedWork> {
  const { shelf, filesystem, store } = parts;
  const incoming = join(filesystem.root, "incoming");
  const limit = pLimit(PARALLEL_DOWNLOADS);
  await mkdir(incoming, { recursive: true });
  for (const name of await readdir(incoming)) await deleteSlot(join(incoming, name));

  const downloads = createSharedWork(async (id, signal) => {
    if (shelf.snapshots.has(id)) return;
    const located = await locate(store, id, signal);
    const { baseId } = located.object;
    await shelf.whilePinned([baseId], async () => {
      if (baseId) await downloads.run(baseId, signal);
      const attributes = { "paddock.snapshot": id, "paddock.bytes": Number(located.contents.storedBytes) };
      const inRoom = (): Promise<void> =>
        filesystem.withRoom(Number(located.contents.streamBytes), () => download(located, signal));
      await limit(() => inSpan("node.download", { attributes }, inRoom));
    });
  });

  async function download(located: Located, signal: AbortSignal): Promise<void> {
    const { id, object, contents } = located;
    const bytes = Number(contents.streamBytes);
    const slot = await mkdtemp(join(incoming, "snapshot-"));
    try {
      const baseSlot = object.baseId ? shelf.slotOf(object.baseId) : undefined;
      const stream = decompress(readParts(located, signal), signal);
      await inSpan("node.receive", {}, () => receiveStream(stream, { slot, baseSlot, maxBytes: bytes, signal }));
      const manifest = await checkReceived(slot, id);
      // Its data must be on the disk before its name is.
      await inSpan("node.commit", {}, () => commitFilesystem(slot));
      await shelf.add(id, async (target) => {
        await rename(slot, target);
        return { manifest, verdict: { needed: true, stored: { baseId: object.baseId, bytes } } };
      });
      await deleteSlot(slot);
    } catch (thrown) {
      await deleteSlot(slot);
      await commitFilesystem(incoming).catch(() => {});
      const error = toPaddockError(thrown);
      if (error.code !== "snapshot_damaged") throw error;
      const advice = "restore the store from a backup, or use another snapshot";
      throw new PaddockError(error.code, `snapshot ${id} is damaged: ${error.message}; ${advice}`, { cause: error });
    }
  }

  /** Fetches one part ahead. */
  async function* readParts({ id, object, contents }: Located, signal: AbortSignal): AsyncGenerator<Buffer> {
    let next: Promise<Buffer> | undefined;
    for (const [index, hash] of contents.partHashes.entries()) {
      const sealed = await (next ?? store.get(object.id, index, signal));
      next = index + 1 < contents.partHashes.length ? store.get(object.id, index + 1, signal) : undefined;
      next?.catch(() => {});
      transferredBytes.add({ direction: "download" }, sealed.length);
      await filesystem.requireRoom(PART_BYTES);
      yield openPart(sealed, { key: object.key, snapshotId: id, index, hash });
    }
  }

  return downloads;
}

/** Waits for as long as some node is uploading the snapshot. */
async function locate(store: StoreClient, id: string, signal: AbortSignal): Promise<Located> {
  for (let heardAtMs = performance.now(); performance.now() - heardAtMs < store.patienceMs; ) {
    const { object, contents, uploading } = await store.call(signal, (rpc, options) =>
      rpc.locate({ snapshotId: id }, options),
    );
    if (contents && contents.format !== OBJECT_FORMAT) {
      throw new PaddockError("snapshot_incompatible", `a newer release stored snapshot ${id}; upgrade this node`);
    }
    if (object && contents) return { id, object, contents };
    if (uploading) heardAtMs = performance.now();
  }
  throw new PaddockError(
    "node_lost",
    `snapshot ${id} is not in the store, and the node that made it does not send it; see that node's log, or bring it back`,
  );
}
