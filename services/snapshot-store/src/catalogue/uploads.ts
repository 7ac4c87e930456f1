import { PaddockError } from "#errors";
import type { Sql } from "#event-log";
import type { ObjectContents } from "#proto/node/v1/store_pb";
import { newId } from "#service";
import { findNeededSnapshots, findStoredSnapshots, type StateTransaction, snapshotStream } from "#state";
import { type Catalogue, changeCatalogue, HASH_BYTES, type ObjectRow } from "./catalogue.ts";
import { chooseBase } from "./choose-base.ts";
import { newDataKey } from "./data-keys.ts";
import { keepPossibleBases, requireBooter, requireMaker } from "./node-access.ts";

type Upload = Pick<ObjectRow, "nodeId" | "snapshotId" | "tenant" | "template" | "booted">;
type Contents = Omit<ObjectContents, "$typeName">;

export interface OpenObject {
  id: string;
  baseId: string;
  key: Buffer;
}

/** Nothing when the store has the snapshot already. */
export async function beginUpload(
  catalogue: Catalogue,
  { ancestorIds, ...upload }: Upload & { ancestorIds: string[] },
): Promise<OpenObject | undefined> {
  const { sql } = catalogue.state;
  if ((await findStoredSnapshots(sql, [upload.snapshotId])).size > 0) return undefined;
  await requireNeeded(sql, upload);
  const { nodeId, snapshotId } = upload;
  const tenant = await (upload.booted ? requireBooter(sql, upload) : requireMaker(sql, nodeId, snapshotId));
  const bases = await keepPossibleBases(sql, nodeId, ancestorIds);
  return openObject(catalogue, { ...upload, tenant }, await chooseBase(catalogue, { ...upload, ancestorIds: bases }));
}

/** The row pins the base. */
export function openObject(catalogue: Catalogue, upload: Upload, baseId: string): Promise<OpenObject> {
  const id = newId("obj");
  const { key, wrappedKey } = newDataKey(catalogue.settings.PADDOCK_STORE_KEY, id);
  return changeCatalogue(catalogue, async ({ sql }) => {
    const base = (await findStoredSnapshots(sql, [baseId])).get(baseId);
    if (baseId && !base) throw new PaddockError("unavailable", `snapshot ${baseId} was collected just now; try again`);
    await sql`insert into store_objects (id, state, node_id, snapshot_id, tenant, template, booted, base_id, depth, wrapped_key)
      values (${id}, 'open', ${upload.nodeId}, ${upload.snapshotId}, ${upload.tenant}, ${upload.template},
        ${upload.booted}, ${baseId}, ${(base?.depth ?? 0) + 1}, ${wrappedKey})`;
    return { id, baseId, key };
  });
}

/** Shows that the upload is alive. Throws unless it is this node's, and open. */
export async function renewUpload(sql: Sql, objectId: string, nodeId: string): Promise<ObjectRow> {
  const [row] = await sql<ObjectRow[]>`
    update store_objects set active_at = now() where id = ${objectId} and node_id = ${nodeId} and state = 'open' returning *`;
  if (row) return row;
  throw new PaddockError("permission_denied", `upload ${objectId} has ended, or is another node's; begin a new one`);
}

export async function requireNeeded(sql: Sql, { snapshotId, template, booted }: Upload): Promise<void> {
  if ((await findNeededSnapshots(sql, [booted ? template : snapshotId])).size > 0) return;
  throw new PaddockError("snapshot_not_found", `nothing needs snapshot ${snapshotId} any more`);
}

export async function commitUpload(
  catalogue: Catalogue,
  objectId: string,
  nodeId: string,
  contents: Contents,
): Promise<void> {
  const arrived = await catalogue.backend.measure(objectId);
  await changeCatalogue(catalogue, async (transaction) => {
    const { sql } = transaction;
    const [stored] = await sql`select from store_objects o join stored_snapshots s on s.id = o.snapshot_id
      where o.id = ${objectId} and o.node_id = ${nodeId}`;
    // This is a repeat, or another upload of the snapshot was first.
    if (stored) return discardUpload(sql, objectId, nodeId);
    const row = await renewUpload(sql, objectId, nodeId);
    if (arrived !== Number(contents.storedBytes) || contents.partHashes.some(({ length }) => length !== HASH_BYTES)) {
      const message = `the store has ${arrived} of ${contents.storedBytes} bytes of snapshot ${row.snapshotId}; try again`;
      throw new PaddockError("snapshot_damaged", message);
    }
    // The snapshot may have been deleted since the last grant.
    await requireNeeded(sql, row);
    await recordStored(transaction, row, contents);
  });
}

export async function recordStored(
  { sql, record }: StateTransaction,
  row: ObjectRow,
  contents: Contents,
): Promise<void> {
  const { id, nodeId, snapshotId, tenant, template, booted, baseId, depth } = row;
  const { format, partHashes, storedBytes, streamBytes } = contents;
  await sql`update store_objects set state = 'garbage' where snapshot_id = ${snapshotId} and state = 'stored'`;
  await sql`update store_objects set state = 'stored', format = ${format}, part_hashes = ${Buffer.concat(partHashes)}
    where id = ${id}`;
  // The node's poll may have begun before it made this one.
  if (booted)
    await sql`update store_nodes set booted_ids = booted_ids || ${snapshotId}::text where node_id = ${nodeId}`;
  const value = { snapshotId, objectId: id, baseId, template, booted, depth, storedBytes, streamBytes };
  await record({ stream: snapshotStream(snapshotId), tenant }, { case: "snapshotStored", value });
}

/** Frees the space at once, for a store that is full. */
export async function abortUpload(catalogue: Catalogue, objectId: string, nodeId: string): Promise<void> {
  const garbage = await changeCatalogue(catalogue, async ({ sql }) => {
    await discardUpload(sql, objectId, nodeId);
    return sql`select from store_objects where id = ${objectId} and state = 'garbage'`;
  });
  if (garbage.length > 0) await catalogue.backend.delete(objectId);
}

export async function discardUpload(sql: Sql, objectId: string, nodeId: string): Promise<void> {
  await sql`update store_objects set state = 'garbage' where id = ${objectId} and node_id = ${nodeId} and state = 'open'`;
}
