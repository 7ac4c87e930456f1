import { setTimeout as sleep } from "node:timers/promises";
import { connectDatabase, locks, type Sql } from "./database.ts";
import { lostEventsError, markLostEvents } from "./lost-events.ts";
import type { OrderedRecord } from "./records.ts";

export interface RelaySource {
  /** The last position that can be read. */
  order(): Promise<number>;
  read(options: { after: number; limit: number }): Promise<OrderedRecord[]>;
}

export interface RelaySink {
  /** The last position that the sink really has. Asked at the start, after each fault and at each poll. */
  lastPosition(): Promise<number>;
  /** Takes consecutive records, and must refuse any that does not follow its last. */
  publish(records: OrderedRecord[]): Promise<void>;
  /** Whether the sink has another record at the position of this one, which is its last. */
  differs?(record: OrderedRecord): Promise<boolean>;
}

export interface Relay {
  /** Says that something was appended. */
  nudge(): void;
  /** Relays whenever this process holds the lock, until `signal` aborts. */
  run(signal: AbortSignal): Promise<void>;
}

const BATCH = 200;

export function createRelay(options: {
  log: RelaySource;
  /** Of the relays with one name, only one works at a time. Default: "events". */
  name?: string;
  /** The lock needs a connection of its own. */
  databaseUrl: string;
  sink: RelaySink;
  onError: (error: unknown) => void;
  /** The fallback for a lost nudge. Default: 1,000. */
  pollMs?: number;
}): Relay {
  const { log, sink, name = "events", pollMs = 1000 } = options;
  let nudged = false;
  let wake = (): void => {};

  function nudge(): void {
    nudged = true;
    wake();
  }

  async function untilNudged(): Promise<void> {
    if (nudged) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, pollMs);
      wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  async function publishAfter(position: number, sql: Sql, signal: AbortSignal): Promise<number> {
    const head = await log.order();
    if (position > head) return reportLoss(sql);
    let last = position;
    while (last < head && !signal.aborted) {
      // The sink's last record is read again, since a log that lost it may have grown past it since.
      const read = await log.read({ after: Math.max(0, last - 1), limit: BATCH + 1 });
      const [first] = read;
      if (first?.position === last && (await sink.differs?.(first))) return reportLoss(sql);
      const records = read.filter(({ position }) => position > last).slice(0, BATCH);
      await sink.publish(records);
      // A source with a retention period may have dropped the rest.
      last = records.at(-1)?.position ?? head;
    }
    return last;
  }

  return {
    nudge,
    async run(signal) {
      let lock = connectDatabase(options.databaseUrl, 1);
      signal.addEventListener("abort", nudge, { once: true });
      while (!signal.aborted) {
        try {
          // Taken again on each round, because it ends with its connection.
          const [{ held }] = await lock<
            [{ held: boolean }]
          >`select pg_try_advisory_lock(${locks.relay}, hashtext(${name})) as held`;
          if (!held) {
            await sleep(pollMs, undefined, { signal });
            continue;
          }
          let position = await sink.lastPosition();
          do {
            nudged = false;
            position = await publishAfter(position, lock, signal);
            await untilNudged();
          } while (nudged && !signal.aborted);
        } catch (error) {
          if (signal.aborted) break;
          options.onError(error);
          // The fault may be this process's alone, so another gets its chance.
          void lock.end({ timeout: 0 });
          lock = connectDatabase(options.databaseUrl, 1);
          await sleep(pollMs, undefined, { signal }).catch(() => {});
        }
      }
      await lock.end({ timeout: 1 });
    },
  };
}

async function reportLoss(sql: Sql): Promise<never> {
  await markLostEvents(sql);
  throw lostEventsError();
}
