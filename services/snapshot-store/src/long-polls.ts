export interface LongPolls {
  /** Makes every waiting call look again. */
  wake(): void;
  /** Looks until `look` finds something, or gives nothing at the deadline. */
  until<T>(options: { forMs: number; signal: AbortSignal }, look: () => Promise<T | undefined>): Promise<T | undefined>;
}

/** The fallback, for what another process of the store has changed. */
const LOOK_AGAIN_MS = 1000;

export function createLongPolls(): LongPolls {
  const waiters = new Set<() => void>();
  return {
    wake() {
      for (const waiter of waiters) waiter();
    },
    async until({ forMs, signal }, look) {
      const deadlineMs = performance.now() + forMs;
      while (!signal.aborted && performance.now() < deadlineMs) {
        let wake = (): void => {};
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const timer = setTimeout(wake, Math.min(LOOK_AGAIN_MS, Math.max(0, deadlineMs - performance.now()) + 1));
        waiters.add(wake);
        try {
          const found = await look();
          if (found !== undefined) return found;
          await woken;
        } finally {
          clearTimeout(timer);
          waiters.delete(wake);
        }
      }
      return undefined;
    },
  };
}
