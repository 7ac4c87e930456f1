// Postgres and the back end each hold the store's identity, so that a lost setting cannot split the snapshots between
// two back ends. The identity changes at every start, so an earlier copy of the back end does not pass for it either.
import { hasCode, PaddockError } from "#errors";
import type { Sql } from "#event-log";
import { newId } from "#service";
import { isRestorePending } from "#state";
import { type Catalogue, changeCatalogue } from "./catalogue.ts";
import { findMissing } from "./find-missing.ts";

/** The back end's side is an object of this name, with one part. Installations that share a bucket each have one. */
export const MARKER_PREFIX = "identity";
const MARKER = Buffer.from("This marks the back end of a Paddock snapshot store. Copy it with the objects.\n");
/** A wrong or stale back end lacks the newest objects, so only those are looked for. */
const CHECKED_OBJECTS = 1000;

/** Throws unless the back end has the marker, or else the objects that the catalogue names. */
export async function claimBackend(catalogue: Catalogue): Promise<void> {
  const { state, backend } = catalogue;
  // It is committed first, because a refusal names it.
  await state.sql`insert into store_identity (marker) values (${newId(MARKER_PREFIX)}) on conflict do nothing`;
  const replaced = await changeCatalogue(catalogue, async ({ sql }) => {
    const [{ marker }] = await sql<[{ marker: string }]>`select marker from store_identity`;
    if ((await backend.measure(marker)) === 0) await requireObjects(catalogue, sql, marker);
    const next = newId(MARKER_PREFIX);
    try {
      await backend.put({ objectId: next, part: 0 }, MARKER);
    } catch (error) {
      // The store must start on a full disk, so that snapshots can be deleted.
      if (!hasCode(error, "disk_full", "store_unavailable")) throw error;
      return next;
    }
    await sql`update store_identity set marker = ${next}`;
    return marker;
  });
  await backend.delete(replaced);
}

async function requireObjects({ backend }: Catalogue, sql: Sql, marker: string): Promise<void> {
  const objects = await sql<{ objectId: string; bytes: number }[]>`
    select object_id, stored_bytes::float8 as bytes from stored_snapshots s join store_objects o on o.id = s.object_id
    order by active_at desc limit ${CHECKED_OBJECTS}`;
  const missing = await findMissing(backend, objects);
  // A backup may have lacked some, which its restore has reported.
  if (missing.length === 0 || (missing.length < objects.length && (await isRestorePending(sql)))) return;
  throw new PaddockError(
    "setup_failed",
    `${backend.location} is not this installation's snapshot store: it lacks ${missing.length} of the ${objects.length} ` +
      `newest objects, such as ${missing[0]?.objectId}. Set PADDOCK_S3_* or PADDOCK_STORE_DIR as they were, or copy ` +
      `the objects there. If they are lost for good, put any text in ${backend.location}${marker}/0 to go on without them`,
  );
}
