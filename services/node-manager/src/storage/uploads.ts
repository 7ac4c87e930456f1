import pLimit from "p-limit";
import { hasCode, PaddockError } from "#errors";
import type { SnapshotObject } from "#proto/node/v1/store_pb";
import { inSpan } from "#service";
import { compress, type Manifest, pipeThrough, writeParts } from "#snapshot-format";
import type { Filesystem } from "./filesystem.ts";
import { possibleBases } from "./lineage.ts";
import { createSharedWork, type SharedWork } from "./shared-work.ts";
import type { LocalSnapshot, Shelf } from "./shelf.ts";
import { cacheFirstPage, subvolumeOf } from "./slots.ts";
import type { StoreClient } from "./store-client.ts";
import { transferredBytes } from "./transferred-bytes.ts";

const PARALLEL_UPLOADS = 4;
const ABORT_TIMEOUT_MS = 1000;

export function createUploads(parts: { shelf: Shelf; filesystem: Filesystem; store: StoreClient }): SharedWork {
  const { shelf, filesystem, store } = parts;
  const limit = pLimit(PARALLEL_UPLOADS);

  const uploads = createSharedWork(async (id, signal) => {
    const snapshot = shelf.snapshots.get(id);
    if (!snapshot) throw new PaddockError("snapshot_not_found", `snapshot ${id} is not on this node`);
    const bases = possibleBases(snapshot.manifest, shelf.snapshots);
    await shelf.whilePinned([id, ...bases], async () => {
      await awaitNearestBase(bases, signal);
      const attributes = { "paddock.snapshot": id };
      await limit(() => inSpan("node.send", { attributes }, () => upload(snapshot, bases, signal)));
    });
  });

  /** An ancestor that is about to be stored makes a smaller difference than one that is. */
  async function awaitNearestBase(bases: string[], signal: AbortSignal): Promise<void> {
    for (const id of bases) {
      const { verdict, manifest, putOff } = shelf.snapshots.get(id) ?? {};
      if (verdict?.stored) return;
      if (!uploads.isRunning(id) && !putOff && manifest?.maker?.bootedKey === undefined) continue;
      try {
        return await uploads.run(id, signal);
      } catch (error) {
        // Any other fault would meet this upload too.
        if (!hasCode(error, "snapshot_not_found")) throw error;
      }
    }
  }

  async function upload(snapshot: LocalSnapshot, ancestorIds: string[], signal: AbortSignal): Promise<void> {
    const { id, tenant, template, maker } = snapshot.manifest;
    const request = { snapshotId: id, tenant, template, booted: maker?.bootedKey !== undefined, ancestorIds };
    const { object } = await store.call(signal, (rpc, options) => rpc.beginUpload(request, options));
    if (!object) {
      snapshot.verdict = { needed: true, stored: snapshot.verdict?.stored ?? { baseId: "", bytes: 0 } };
      return;
    }
    try {
      const bytes = await filesystem.withoutShrinking(() => send(snapshot.manifest, object, signal));
      snapshot.verdict = { needed: true, stored: { baseId: object.baseId, bytes } };
    } catch (error) {
      // If the store does not hear this, it finds the upload abandoned.
      await store.rpc.abortUpload({ objectId: object.id }, { timeoutMs: ABORT_TIMEOUT_MS }).catch(() => {});
      if (!hasCode(error, "permission_denied")) throw error;
      throw new PaddockError("store_unavailable", `the upload of snapshot ${id} stalled for too long; try again`);
    }
  }

  async function send({ id }: Manifest, object: SnapshotObject, signal: AbortSignal): Promise<number> {
    const pathOf = (snapshotId: string): string => subvolumeOf(shelf.slotOf(snapshotId));
    await cacheFirstPage(pathOf(id));
    const args = ["send", "-q", ...(object.baseId ? ["-p", pathOf(object.baseId)] : []), pathOf(id)];
    const { output, inputBytes } = compress(pipeThrough("btrfs", args, { signal }), signal);
    const written = await writeParts(output, {
      key: object.key,
      snapshotId: id,
      put: (index, sealed) => store.put(object.id, index, sealed, signal),
    });
    transferredBytes.add({ direction: "upload" }, Number(written.storedBytes));
    const request = { objectId: object.id, contents: { ...written, streamBytes: BigInt(inputBytes()) } };
    await store.call(signal, (rpc, options) => rpc.commitUpload(request, options));
    return inputBytes();
  }

  return uploads;
}
