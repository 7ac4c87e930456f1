import { PaddockError } from "#errors";
import { createFairQueue, type FairQueue } from "#service";

/**
 * Every read of the log for a stream waits here. However many streams are open, they hold three of the database's
 * connections, and bring this process three pages at a time to encode. A stream waits for one read at a time.
 */
export function createLogQueue(): FairQueue {
  return createFairQueue({
    slots: 3,
    slotsForOne: 2,
    maxWaiting: 50_000,
    maxWaitingForOne: 10_000,
    refusal: (tenant) =>
      new PaddockError("rate_limited", `too many streams of "${tenant}" are reading events; open fewer`),
  });
}
