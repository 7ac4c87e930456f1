import { PaddockError } from "#errors";
import { createFairQueue, type FairQueue } from "#service";

/**
 * A change holds one of the database's ten connections, also while it waits for a lock. So one tenant never has them
 * all, and two are left for reading.
 */
export function createChangeQueue(): FairQueue {
  return createFairQueue({
    slots: 8,
    slotsForOne: 4,
    maxWaiting: 2048,
    maxWaitingForOne: 256,
    refusal: (tenant) =>
      new PaddockError("rate_limited", `too many changes of the tenant "${tenant}" are waiting; send fewer at once`),
  });
}
