import { createDeadEnd, giveTap, type NetworkNamespace } from "#host";

export interface SpareOptions {
  /** How many wait ready. */
  count: number;
  /** More that a VM's network would otherwise get after its start. */
  furnish(namespace: NetworkNamespace): Promise<void>;
}

/** Making a VM's network takes several programs, so a node makes a few ahead. Each serves once. */
export interface SpareNetworks {
  /** A spare one, or else a new one. */
  take(options: { uid: number; signal: AbortSignal }): Promise<NetworkNamespace>;
  close(): void;
}

/** So that filling takes no CPU from the start that made room. */
const QUIET_MS = 1000;

export function keepSpareNetworks(options: SpareOptions | undefined): SpareNetworks {
  const ready: NetworkNamespace[] = [];
  const closing = new AbortController();
  const timer = setTimeout(fill, QUIET_MS).unref();
  let filling = false;

  async function fill(): Promise<void> {
    if (filling) return;
    filling = true;
    let namespace: NetworkNamespace | undefined;
    try {
      while (options && ready.length < options.count) {
        namespace = await createDeadEnd({ uid: 0, signal: closing.signal });
        await options.furnish(namespace);
        closing.signal.throwIfAborted();
        ready.push(namespace);
        namespace = undefined;
      }
    } catch {
      // A start that finds no spare meets the same fault, and reports it.
      namespace?.close();
    }
    filling = false;
  }

  return {
    async take({ uid, signal }) {
      timer.refresh();
      const namespace = ready.shift();
      if (!namespace) return createDeadEnd({ uid, signal });
      try {
        giveTap(namespace, uid);
        return namespace;
      } catch (error) {
        namespace.close();
        throw error;
      }
    },
    close() {
      closing.abort();
      for (const namespace of ready.splice(0)) namespace.close();
    },
  };
}
