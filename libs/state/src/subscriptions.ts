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
  /** Absent: every stream's. */
  stream?: string;
  /** Absent or empty: all. */
  types?: string[];
  /** Default: 500. */
  limit?: number;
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
  const { waiting, ...ends } = await orderedPositions(sql);
  return waiting ? { ...ends, position: await log.order() } : ends;
}

/** The ends as far as the relay has come. `waiting` says whether events beyond them are committed. */
export async function orderedPositions(sql: Sql): Promise<Positions & { waiting: boolean }> {
  const [ends] = await sql<[Positions & { waiting: boolean }]>`
    select (select coalesce(max(position), 0) from event_positions)::float8 as position,
      (select position from record_head)::float8 as record_position,
      exists (select from unordered_events) as waiting`;
  return ends;
}

export function readEventPage(sql: Sql, options: PageOptions): Promise<Page> {
  return readPage(sql, "position", options, options.after);
}

export async function readRecordPage(sql: Sql, options: PageOptions): Promise<Page> {
  const [{ first }] = await sql<[{ first: number | null }]>`
    select min(position)::float8 as first from records where position > ${options.after}`;
  return readPage(sql, "recordPosition", options, first ?? options.end);
}

/** Records have no gap when they are stored, so one that is missing has expired. */
export async function countRemovedRecords(sql: Sql, after: number, through: number): Promise<number> {
  const [{ kept }] = await sql<[{ kept: number }]>`
    select count(*)::float8 as kept from records where position > ${after} and position <= ${through}`;
  return through - after - kept;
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

async function readPage(sql: Sql, order: keyof Positions, options: PageOptions, scanFrom: number): Promise<Page> {
  const { after, tenant, stream, types = [], limit = MAX_EVENTS } = options;
  // A stream has an index, so reading one scans nothing else.
  const end = stream === undefined ? Math.min(options.end, scanFrom + MAX_SCANNED) : options.end;
  const rows = await sql<{ position: number; data: Uint8Array }[]>`
    select position::float8, data from (
      select position, data, sum(length(data)) over (order by position) - length(data) as bytes_before
      from ${order === "position" ? sql`event_positions join events on events.id = event_id` : sql`records`}
      where position > ${after} and position <= ${end}
        ${tenant === undefined ? sql`` : sql`and tenant = ${tenant}`}
        ${stream === undefined ? sql`` : sql`and stream = ${stream}`}
        ${types.length === 0 ? sql`` : sql`and type in ${sql(types)}`}
      order by position limit ${limit}
    ) page where bytes_before < ${MAX_BYTES} order by page.position`;
  const isFull = rows.length === limit || rows.reduce((sum, { data }) => sum + data.length, 0) >= MAX_BYTES;
  return {
    events: rows.map(({ position, data }) => ({ ...fromBinary(EventSchema, data), [order]: BigInt(position) })),
    through: isFull ? (rows.at(-1)?.position ?? end) : end,
  };
}
