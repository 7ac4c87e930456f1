import { PaddockError } from "#errors";
import type { WatchEventsResponse } from "#proto/api/v1/event_pb";
import type { Event } from "#proto/events/v1/event_pb";
import type { CallOptions, Connection } from "./connection.ts";

export interface EventsOptions extends CallOptions {
  /** Default: all of the tenant's. */
  sandbox?: string;
  /** The position of the last event that you have. Default: start from the beginning. */
  after?: bigint | number;
  /** Go on with new events, in place of ending at the present. */
  follow?: boolean;
}

export async function* watchEvents({ rpc, retrier }: Connection, options: EventsOptions): AsyncGenerator<Event, void> {
  const { sandbox: sandboxId, follow } = options;
  let afterPosition = BigInt(options.after ?? 0);

  async function* open(signal: AbortSignal): AsyncGenerator<WatchEventsResponse> {
    yield* rpc.events.watchEvents({ sandboxId, afterPosition, follow }, { signal });
    if (follow) throw new PaddockError("unavailable", "the server ended the stream of events");
  }

  for await (const { event } of retrier.stream(open, [options.signal])) {
    if (!event) continue;
    afterPosition = event.position;
    yield event;
  }
}
