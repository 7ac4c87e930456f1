import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, messageOf, PaddockError } from "#errors";
import { abortError } from "./connection.ts";
import type { Dial } from "./guest-client.ts";

/** For calls that an honest agent answers at once. It is generous, because an emulated guest on a busy host crawls. */
export const REPLY_LIMIT_MS = 300_000;
const RETRY_PAUSE_MS = 20;
const FIRST_DIAL_LIMIT_MS = 200;
const DIAL_LIMIT_GROWTH = 1.15;

/** Runs `work` with a signal that also aborts, with `reason`, after `limitMs`. */
export async function withDeadline<T>(
  { signal, limitMs, reason }: { signal: AbortSignal; limitMs: number; reason: PaddockError },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const forward = (): void => controller.abort(signal.reason);
  const timer = setTimeout(() => controller.abort(reason), limitMs);
  signal.addEventListener("abort", forward);
  if (signal.aborted) forward();
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", forward);
  }
}

/** A starting guest drops packets, and TCP would wait for seconds before it tried again. The limit grows with use. */
export function impatient(dial: Dial): Dial {
  let limitMs = FIRST_DIAL_LIMIT_MS;
  const reason = new PaddockError("unavailable", "no answer");
  return (signal) =>
    withDeadline({ signal, limitMs, reason }, (limited) =>
      dial(limited).catch((error: unknown) => {
        if (!limited.aborted) throw error;
        limitMs *= DIAL_LIMIT_GROWTH;
        throw reason;
      }),
    );
}

/** Repeats a call that cannot reach the agent yet. */
export async function untilAnswered<T>(signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
  let lastProblem = "no answer";
  while (!signal.aborted) {
    try {
      return await attempt();
    } catch (error) {
      if (signal.aborted) break;
      if (error instanceof PaddockError && error.code !== "unavailable") throw error;
      lastProblem = messageOf(error);
    }
    await sleep(RETRY_PAUSE_MS, undefined, { signal }).catch(() => {});
  }
  const reason = abortError(signal);
  if (!hasCode(reason, "deadline_exceeded")) throw reason;
  throw new PaddockError("guest_failed", `the guest did not become ready in time (${lastProblem})`, { cause: reason });
}
