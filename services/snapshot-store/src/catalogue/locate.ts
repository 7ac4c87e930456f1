import type { MessageInitShape } from "@bufbuild/protobuf";
import { PaddockError } from "#errors";
import type { LocateResponseSchema } from "#proto/node/v1/store_pb";
import { findNeededSnapshots } from "#state";
import { type Catalogue, HASH_BYTES, type ObjectRow } from "./catalogue.ts";
import { unwrapDataKey } from "./data-keys.ts";
import { requireReadable } from "./node-access.ts";

export type Location = MessageInitShape<typeof LocateResponseSchema>;

/** Gives the object's key, so it throws unless the node's work needs the snapshot. */
export async function findObject(
  { state, settings }: Catalogue,
  snapshotId: string,
  nodeId: string,
): Promise<Location | undefined> {
  await requireReadable(state.sql, nodeId, snapshotId);
  const [row] = await state.sql<
    (ObjectRow & { format: number; partHashes: Buffer; storedBytes: string; streamBytes: string })[]
  >`
    select o.*, stored_bytes, stream_bytes from stored_snapshots s join store_objects o on o.id = s.object_id
    where s.id = ${snapshotId}`;
  if (!row) return undefined;
  await state.sql`update store_objects set reader_ids = reader_ids || ${nodeId}::text
    where id = ${row.id} and ${nodeId} <> all(reader_ids)`;
  const partHashes = Array.from({ length: row.partHashes.length / HASH_BYTES }, (_, index) =>
    row.partHashes.subarray(index * HASH_BYTES, (index + 1) * HASH_BYTES),
  );
  return {
    object: { id: row.id, baseId: row.baseId, key: unwrapDataKey(settings.PADDOCK_STORE_KEY, row) },
    contents: {
      format: row.format,
      partHashes,
      storedBytes: BigInt(row.storedBytes),
      streamBytes: BigInt(row.streamBytes),
    },
  };
}

/** Asks the nodes for a snapshot that is not stored, and again now and then. Returns whether one is uploading it. */
export async function askForSnapshot({ state: { sql } }: Catalogue, snapshotId: string): Promise<boolean> {
  if ((await findNeededSnapshots(sql, [snapshotId])).size === 0) {
    throw new PaddockError("snapshot_not_found", `snapshot ${snapshotId} does not exist, or has been deleted`);
  }
  await sql`insert into store_wants (snapshot_id, asked_at) values (${snapshotId}, now())
    on conflict (snapshot_id) do update set serial = excluded.serial, asked_at = now()
    where store_wants.asked_at < now() - interval '3 seconds'`;
  const answers = await sql`
    select from store_wants where snapshot_id = ${snapshotId} and answered_at > now() - interval '10 seconds'`;
  return answers.length > 0;
}
