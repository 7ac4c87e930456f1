import type { ServiceImpl } from "@connectrpc/connect";
import { z } from "zod";
import { sandboxStream } from "#domain";
import type { EventService, WatchEventsRequest } from "#proto/api/v1/event_pb";
import type { Event } from "#proto/events/v1/event_pb";
import { eventOf, findSandbox } from "#state";
import { type Caller, callerOf } from "../auth/authenticate.ts";
import { check, optionalId } from "../inputs.ts";
import { keptAlive } from "../keep-alive.ts";
import { ownSandbox } from "../own-sandbox.ts";
import type { Parts } from "../parts.ts";

const BATCH = 200;

const fields = {
  sandboxId: optionalId,
  afterPosition: z
    .bigint()
    .max(2n ** 53n)
    .transform(Number),
};

export function eventRoutes({ state, changes }: Parts): ServiceImpl<typeof EventService> {
  /** Reads from Postgres at the client's pace, so a slow one holds no more than a batch. */
  async function* events(request: WatchEventsRequest, caller: Caller, signal: AbortSignal): AsyncIterable<Event> {
    const { sandboxId, afterPosition } = check(request, fields);
    if (sandboxId) ownSandbox(caller, sandboxId, await findSandbox(state.sql, sandboxId));
    const { tenant } = caller;
    const stream = sandboxId ? sandboxStream(sandboxId) : undefined;
    const present = await state.log.order();
    let after = afterPosition;
    for (;;) {
      const records = await changes.until(stream ?? `tenant/${tenant}`, signal, async () => {
        const found = await state.log.read({ after, limit: BATCH, tenant, stream });
        return found.length > 0 || !request.follow ? found : undefined;
      });
      for (const record of records) {
        yield eventOf(record);
        after = record.position;
      }
      if (!request.follow && (records.length < BATCH || after >= present)) return;
    }
  }

  return { watchEvents: (request, context) => keptAlive(events(request, callerOf(context), context.signal)) };
}
