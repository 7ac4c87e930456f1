/** Starts an operation on its hint, and leaves to its event only what that did not do. */
export interface HeadStart {
  onHint(operationId: string, advance: () => Promise<void>): void;
  onEvent(operationId: string, advance: () => Promise<void>): Promise<void>;
}

/** The rest wait for their events, of which the bus hands out a bounded number. */
const MAX_RUNNING = 8;
/** An event that another replica takes leaves its hint behind here. */
const MAX_REMEMBERED = 1000;

export function createHeadStart(): HeadStart {
  /** Whether each succeeded, oldest first. */
  const hinted = new Map<string, Promise<boolean>>();
  let running = 0;
  return {
    onHint(operationId, advance) {
      if (running === MAX_RUNNING) return;
      running++;
      const outcome = advance().then(
        () => true,
        () => false,
      );
      hinted.set(
        operationId,
        outcome.finally(() => running--),
      );
      const [oldest = ""] = hinted.keys();
      if (hinted.size > MAX_REMEMBERED) hinted.delete(oldest);
    },
    async onEvent(operationId, advance) {
      const outcome = hinted.get(operationId);
      hinted.delete(operationId);
      if (!(await outcome)) await advance();
    },
  };
}
