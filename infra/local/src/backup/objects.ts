import type { Readable, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import pLimit from "p-limit";
import { extract, pack } from "tar-stream";
import { messageOf, PaddockError } from "#errors";
import type { Sql } from "#event-log";
import type { Backend } from "../../../../services/snapshot-store/src/backends/backend.ts";
import { HASH_BYTES } from "../../../../services/snapshot-store/src/catalogue/catalogue.ts";

export interface StoredObject {
  objectId: string;
  snapshotId: string;
  parts: number;
  bytes: number;
}

const PART_NAME = /^([a-z0-9-]{1,64})\/(\d{1,9})$/;
/** Several times a real part. */
const MAX_PART_BYTES = 128 * 1024 * 1024;
const AT_ONCE = 8;

export function listObjects(sql: Sql): Promise<StoredObject[]> {
  return sql<StoredObject[]>`
    select object_id, s.id as snapshot_id, length(part_hashes) / ${HASH_BYTES}::int as parts, stored_bytes::float8 as bytes
    from stored_snapshots s join store_objects o on o.id = object_id order by object_id`;
}

/** The snapshots whose objects the store does not have whole. */
export async function findMissing(backend: Backend, objects: StoredObject[]): Promise<string[]> {
  const limit = pLimit(AT_ONCE);
  const sizes = await Promise.all(objects.map(({ objectId }) => limit(() => backend.measure(objectId))));
  return objects.filter(({ bytes }, index) => sizes[index] !== bytes).map(({ snapshotId }) => snapshotId);
}

/** Each part is a file `<object>/<index>`, sealed as it is in the store. */
export async function packObjects(backend: Backend, objects: StoredObject[], output: Writable): Promise<void> {
  const archive = pack();
  async function fill(): Promise<void> {
    for (const { objectId, parts } of objects) {
      for (let part = 0; part < parts; part++) {
        const sealed = await backend.get({ objectId, part });
        await new Promise<void>((resolve, reject) =>
          archive.entry({ name: `${objectId}/${part}`, mode: 0o600 }, sealed, (error) =>
            error ? reject(error) : resolve(),
          ),
        );
      }
    }
    archive.finalize();
  }
  await Promise.all([pipeline(archive, output), fill()]);
}

export async function unpackObjects(backend: Backend, input: Readable): Promise<void> {
  const archive = extract();
  async function store(): Promise<void> {
    for await (const entry of archive) {
      const { name, size = 0 } = entry.header;
      const [, objectId, part] = PART_NAME.exec(name) ?? [];
      if (!objectId || size > MAX_PART_BYTES) throw new Error(`${JSON.stringify(name)} is no part of a snapshot`);
      await backend.put({ objectId, part: Number(part) }, await buffer(entry));
    }
  }
  await Promise.all([store(), pipeline(input, archive)]).catch((cause: unknown) => {
    if (cause instanceof PaddockError) throw cause;
    throw new PaddockError("snapshot_damaged", `the backup's snapshots.tar is damaged: ${messageOf(cause)}`, { cause });
  });
}
