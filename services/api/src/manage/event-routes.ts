import type { ServiceImpl } from "@connectrpc/connect";
import { sandboxStream } from "#domain";
import type { OrderedRecord } from "#event-log";
import type { EventService, WatchEventsRequest } from "#proto/api/v1/event_pb";
import type { Event } from "#proto/events/v1/event_pb";
import { eventOf, findSandbox, recordSource } from "#state";
import { type Caller, callerOf } from "../auth/authenticate.ts";
import { denied } from "../auth/need.ts";
import { check, optionalId, position } from "../inputs.ts";
import { keptAlive } from "../keep-alive.ts";
import { ownSandbox } from "../own-sandbox.ts";
import type { Parts } from "../parts.ts";
import { subscribe } from "../subscribers/subscribe.ts";

const BATCH = 200;

const fields = { sandboxId: optionalId, afterPosition: position, afterRecordPosition: position };

interface Cursor {
  source: ReturnType<typeof recordSource>;
  after: number;
  /** The last position to give. */
  end: number;
  unsent: OrderedRecord[];
}

export function eventRoutes(parts: Parts): ServiceImpl<typeof EventService> {
  const { state, changes } = parts;

  /** Reads from Postgres at the client's pace, so a slow one holds no more than a batch of each kind. */
  async function* events(request: WatchEventsRequest, caller: Caller, signal: AbortSignal): AsyncIterable<Event> {
    const { follow, withRecords } = request;
    const { tenant } = caller;
    const { sandboxId, afterPosition, afterRecordPosition } = check(request, fields);
    if (sandboxId) ownSandbox(caller, sandboxId, await findSandbox(state.sql, sandboxId));
    else if (caller.key?.limits) throw denied("a minted key sees the events of one sandbox at a time; name it");
    const stream = sandboxId ? sandboxStream(sandboxId) : undefined;
    const topic = stream ?? `tenant/${tenant}`;

    async function open(source: Cursor["source"], after: number): Promise<Cursor> {
      const present = await source.order();
      return { source, after, end: follow ? Number.POSITIVE_INFINITY : present, unsent: [] };
    }
    const log = await open(state.log, afterPosition);
    const cursors = withRecords ? [log, await open(recordSource(state.sql), afterRecordPosition)] : [log];

    async function refill(): Promise<Cursor[] | undefined> {
      for (const cursor of cursors.filter(({ unsent }) => unsent.length === 0)) {
        const found = await cursor.source.read({ after: cursor.after, limit: BATCH, tenant, stream });
        cursor.unsent = found.filter((record) => record.position <= cursor.end);
      }
      const filled = cursors.filter(({ unsent }) => unsent.length > 0);
      return filled.length > 0 || !follow ? filled : undefined;
    }

    for (;;) {
      const filled = await changes.until(withRecords ? [topic, `records/${topic}`] : topic, signal, refill);
      if (filled.length === 0) return;
      // When either runs out, its next batch may hold something earlier than the other's rest.
      while (filled.every(({ unsent }) => unsent.length > 0)) {
        const earliest = filled.reduce((a, b) => (Number(b.unsent[0]?.time) < Number(a.unsent[0]?.time) ? b : a));
        const record = earliest.unsent.shift() as OrderedRecord;
        earliest.after = record.position;
        const event = eventOf(record);
        yield earliest === log ? event : { ...event, position: 0n, recordPosition: event.position };
      }
    }
  }

  return {
    watchEvents: (request, context) => keptAlive(events(request, callerOf(context), context.signal)),
    subscribe: (request, context) => subscribe(parts, request, context),
  };
}
