import { setMaxListeners } from "node:events";
import { PaddockError } from "#errors";

/**
 * Runs `work` with a signal that aborts with any of `signals`, at the deadline, and once the work has settled.
 * Node 20's `AbortSignal.any` leaks on a long-lived signal, and lets a timeout be collected before it fires.
 */
export async function withAnySignal<T>(
  options: { signals: AbortSignal[]; deadline?: { inMs: number; error: () => PaddockError } },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { signals, deadline } = options;
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const follow = (): void => controller.abort(signals.find((signal) => signal.aborted)?.reason);
  for (const signal of signals) signal.addEventListener("abort", follow);
  const timer = deadline && setTimeout(() => controller.abort(deadline.error()), Math.max(0, deadline.inMs));
  try {
    if (signals.some((signal) => signal.aborted)) follow();
    controller.signal.throwIfAborted();
    return await work(controller.signal);
  } catch (error) {
    const { aborted, reason } = controller.signal;
    // An error that adds words to the abort's reason, as `retry` does, is kept.
    const explains = error instanceof PaddockError && error.cause === reason && error.code === reason?.code;
    throw aborted && !explains ? reason : error;
  } finally {
    clearTimeout(timer);
    for (const signal of signals) signal.removeEventListener("abort", follow);
    controller.abort();
  }
}
