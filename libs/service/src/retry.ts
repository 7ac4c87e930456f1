import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, messageOf, PaddockError, toPaddockError } from "#errors";

export interface RetryOptions {
  /** Ends the attempts. In a step of an operation, it aborts at the operation's deadline. */
  signal: AbortSignal;
  /** Whether another attempt may follow this many failures. Default: whenever the error's code is `unavailable`. */
  shouldRetry?: (error: unknown, failures: number) => boolean;
}

const PAUSE_MS = 500;

/**
 * Repeats a call to another service until it works. The call must be safe to repeat. If `signal` aborts first, the
 * error has the abort's code, and says what the last attempt met.
 */
export async function retry<T>(options: RetryOptions, attempt: () => Promise<T>): Promise<T> {
  const { signal, shouldRetry = (error) => hasCode(error, "unavailable") } = options;
  let lastError: unknown;
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) break;
      if (!shouldRetry(error, failures)) throw error;
      lastError = error;
    }
    await sleep(PAUSE_MS, undefined, { signal }).catch(() => {});
  }
  const reason = toPaddockError(signal.reason, "canceled");
  if (lastError === undefined) throw reason;
  throw new PaddockError(reason.code, `${reason.message}: ${messageOf(lastError)}`, { cause: reason });
}
