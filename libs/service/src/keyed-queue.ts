export interface KeyedQueue {
  /** Runs `work` after all earlier work with the same key has settled. */
  run<T>(key: string, work: () => Promise<T>): Promise<T>;
  /** Settles when all that is queued now has. */
  idle(): Promise<void>;
}

export function createKeyedQueue(): KeyedQueue {
  const tails = new Map<string, Promise<void>>();
  return {
    run(key, work) {
      const result = (tails.get(key) ?? Promise.resolve()).then(work);
      const forget = (): void => {
        if (tails.get(key) === tail) tails.delete(key);
      };
      const tail = result.then(forget, forget);
      tails.set(key, tail);
      return result;
    },
    async idle() {
      await Promise.all(tails.values());
    },
  };
}
