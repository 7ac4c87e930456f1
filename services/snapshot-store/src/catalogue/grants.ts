import { PaddockError } from "#errors";
import type { GrantRequest } from "#proto/node/v1/store_pb";
import { MAX_PARTS } from "#snapshot-format";
import type { Catalogue } from "./catalogue.ts";
import { renewUpload, requireNeeded } from "./uploads.ts";

/** A node may read what is stored, and write to its own upload for as long as something needs the snapshot. */
export async function grantPart({ state, backend }: Catalogue, request: GrantRequest, nodeId: string): Promise<string> {
  const { objectId, part, write } = request;
  if (part >= MAX_PARTS) throw new PaddockError("limit_exceeded", `a snapshot has at most ${MAX_PARTS} parts`);
  if (write) {
    await requireNeeded(state.sql, await renewUpload(state.sql, objectId, nodeId));
  } else {
    const [stored] = await state.sql`select from store_objects where id = ${objectId} and state = 'stored'`;
    if (!stored) throw new PaddockError("snapshot_not_found", `the store has no object ${objectId}`);
  }
  return backend.grant({ objectId, part }, write ? "PUT" : "GET");
}
