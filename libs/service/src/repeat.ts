import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "./logger.ts";

/** Runs `work` now, and `everyMs` after each run ends, until `signal` aborts. A failed run is logged. */
export async function repeat(
  options: { name: string; everyMs: number; signal: AbortSignal; log: Logger },
  work: () => Promise<unknown>,
): Promise<void> {
  const { name, everyMs, signal, log } = options;
  while (!signal.aborted) {
    try {
      await work();
    } catch (error) {
      if (!signal.aborted) log.warn({ err: error }, `${name} failed`);
    }
    await sleep(everyMs, undefined, { signal }).catch(() => {});
  }
}
