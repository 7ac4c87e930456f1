import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import type { ExportAuditLogRequest } from "#proto/api/v1/audit_log_pb";
import { type Event, EventSchema } from "#proto/events/v1/event_pb";
import type { Database, Sql, View } from "#subscriber";

const PAGE_ENTRIES = 500;
const PAGE_BYTES = 2 ** 20;
const EXPIRED_AT_ONCE = 10_000;

/** A copy of every event and record, and a count of the records that it lacks. */
export const entries: View = {
  version: 1,
  tables: ["entries", "removals"],
  schema: `
    create table entries (
      id bigint generated always as identity primary key,
      time timestamptz not null,
      tenant text not null,
      sandbox_id text not null,
      actor text not null,
      on_behalf_of text not null,
      type text not null,
      is_record boolean not null,
      data bytea not null
    );
    create index on entries (time, id);
    create index on entries (tenant, time, id);
    create index on entries (sandbox_id, time, id);
    create index on entries (time) where is_record;
    create table removals (count bigint not null, before timestamptz);
    insert into removals values (0, null);`,

  async apply(sql, { events, removedRecords }) {
    if (events.length > 0) await sql`insert into entries ${sql(events.map(rowOf))}`;
    if (removedRecords > 0) await noteRemoval(sql, removedRecords, new Date());
  },
};

function rowOf(event: Event) {
  const { stream, tenant, actor, payload } = event;
  const concerned = payload.case === "credentialSpent" ? payload.value.sandboxId : /^sandbox\/(.+)/.exec(stream)?.[1];
  return {
    time: event.time ? timestampDate(event.time) : new Date(0),
    tenant,
    sandbox_id: concerned ?? "",
    actor,
    on_behalf_of: event.onBehalfOf,
    type: payload.case ? EventSchema.field[payload.case].name : "unknown",
    is_record: event.recordPosition > 0n,
    data: toBinary(EventSchema, event),
  };
}

async function noteRemoval(sql: Sql, count: number, before: Date): Promise<void> {
  await sql`update removals set count = count + ${count}, before = greatest(before, ${before})`;
}

/** How many records of any tenant are missing, if one of them may be from `since` or later. */
export async function findRemovals(sql: Sql, since: Date): Promise<{ count: number; before: Date } | undefined> {
  const [row] = await sql<{ count: number; before: Date }[]>`
    select count::float8, before from removals where before > ${since}`;
  return row;
}

export async function expireEntries(database: Database, before: Date): Promise<void> {
  for (let count = EXPIRED_AT_ONCE; count === EXPIRED_AT_ONCE; ) {
    await database.begin(async (sql) => {
      ({ count } = await sql`delete from entries
        where id in (select id from entries where is_record and time < ${before} limit ${EXPIRED_AT_ONCE})`);
      if (count > 0) await noteRemoval(sql, count, before);
    });
  }
}

/** Those that match and are there at the start, by time. It holds no connection between pages. */
export async function* readEntries(sql: Sql, filter: ExportAuditLogRequest): AsyncGenerator<Event[], void> {
  const { tenant, sandboxId, actor, types, startTime, endTime } = filter;
  const [{ lastId }] = await sql<[{ lastId: string }]>`select coalesce(max(id), 0) as last_id from entries`;
  let after = { time: startTime ? timestampDate(startTime) : new Date(0), id: "0" };
  for (;;) {
    const rows = await sql<(typeof after & { data: Uint8Array })[]>`
      select time, id, data from (
        select time, id, data, sum(length(data)) over (order by time, id) - length(data) as bytes_before
        from entries where (time, id) > (${after.time}, ${after.id}) and id <= ${lastId}
          ${tenant === "*" ? sql`` : sql`and tenant = ${tenant}`}
          ${sandboxId ? sql`and sandbox_id = ${sandboxId}` : sql``}
          ${actor ? sql`and ${actor} in (actor, on_behalf_of)` : sql``}
          ${types.length > 0 ? sql`and type in ${sql(types)}` : sql``}
          ${endTime ? sql`and time < ${timestampDate(endTime)}` : sql``}
        order by time, id limit ${PAGE_ENTRIES}
      ) page where bytes_before < ${PAGE_BYTES} order by time, id`;
    const last = rows.at(-1);
    if (!last) return;
    yield rows.map(({ data }) => fromBinary(EventSchema, data));
    after = last;
  }
}
