import { createHash } from "node:crypto";
import { fromBinary } from "@bufbuild/protobuf";
import type { Sql } from "#event-log";
import { type Event, EventSchema } from "#proto/events/v1/event_pb";
import type { State } from "./state.ts";

export interface Positions {
  position: number;
  recordPosition: number;
}

export interface PageOptions {
  after: number;
  /** The last position to look at. */
  end: number;
  /** Absent: every tenant's, and the installation's. */
  tenant?: string;
  /** Empty: all. */
  types: string[];
}

export interface Page {
  events: Event[];
  /** All that matches up to this position is in this page or an earlier one. */
  through: number;
}

const MAX_EVENTS = 500;
const MAX_BYTES = 2 ** 20;
/** Keeps a query short when little matches. */
const MAX_SCANNED = 20_000;

/** The ends of the log and of the records. What was committed before the call has a position within them. */
export async function presentPositions({ sql, log }: State): Promise<Positions> {
  const [{ waiting, ...ends }] = await sql<[Positions & { waiting: boolean }]>`
    select (select coalesce(max(position), 0) from event_positions)::float8 as position,
      (select position from record_head)::float8 as record_position,
      exists (select from unordered_events) as waiting`;
  return waiting ? { ...ends, position: await log.order() } : ends;
}

export async function readEventPage(sql: Sql, options: PageOptions): Promise<Page> {
  const end = Math.min(options.end, options.after + MAX_SCANNED);
  return readPage(sql, "position", { ...options, end });
}

/** Records have no gap when they are stored, so one that is missing has expired. */
export async function readRecordPage(sql: Sql, options: PageOptions): Promise<Page & { removed: number }> {
  const { after } = options;
  const [{ first }] = await sql<[{ first: number | null }]>`
    select min(position)::float8 as first from records where position > ${after}`;
  const end = Math.min(options.end, (first ?? options.end) + MAX_SCANNED);
  const page = await readPage(sql, "recordPosition", { ...options, end });
  const [{ kept }] = await sql<[{ kept: number }]>`
    select count(*)::float8 as kept from records where position > ${after} and position <= ${page.through}`;
  return { ...page, removed: page.through - after - kept };
}

/** Tells the event at a position from another that a restored log has there. Empty if there is none. */
export async function checkOfEvent(sql: Sql, position: number): Promise<string> {
  const [row] = await sql<{ stream: string; version: number; time: Date }[]>`
    select stream, version, time from event_positions join events on events.id = event_id where position = ${position}`;
  return row
    ? createHash("sha256")
        .update(`${row.stream} ${row.version} ${Number(row.time)}`)
        .digest("hex")
        .slice(0, 16)
    : "";
}

async function readPage(sql: Sql, order: keyof Positions, { after, end, tenant, types }: PageOptions): Promise<Page> {
  const rows = await sql<{ position: number; data: Uint8Array }[]>`
    select position::float8, data from (
      select position, data, sum(length(data)) over (order by position) - length(data) as bytes_before
      from ${order === "position" ? sql`event_positions join events on events.id = event_id` : sql`records`}
      where position > ${after} and position <= ${end}
        ${tenant === undefined ? sql`` : sql`and tenant = ${tenant}`}
        ${types.length === 0 ? sql`` : sql`and type in ${sql(types)}`}
      order by position limit ${MAX_EVENTS}
    ) page where bytes_before < ${MAX_BYTES} order by page.position`;
  const isFull = rows.length === MAX_EVENTS || rows.reduce((sum, { data }) => sum + data.length, 0) >= MAX_BYTES;
  return {
    events: rows.map(({ position, data }) => ({ ...fromBinary(EventSchema, data), [order]: BigInt(position) })),
    through: isFull ? (rows.at(-1)?.position ?? end) : end,
  };
}
