import { readFileSync } from "node:fs";
import { guestLink, type NetworkNamespace, readDropCounts } from "#host";

/** Returns a function that gives the frames dropped since its last call, by filter, or nothing if there were none. */
export function watchDrops(namespace: NetworkNamespace): () => Promise<Record<string, bigint> | undefined> {
  let received: string | undefined = "0";
  return async () => {
    // Reading the counters starts a program, which a silent guest is not worth.
    const devices = namespace.enter(() => readFileSync("/proc/thread-self/net/dev", "latin1"));
    const now = new RegExp(`${guestLink.tap}:\\s*(\\d+)`).exec(devices)?.[1];
    if (now === received) return undefined;
    received = now;
    const counts = Object.entries(await readDropCounts(namespace, undefined, "reset")).filter(([, count]) => count > 0);
    return counts.length > 0 ? Object.fromEntries(counts.map(([name, count]) => [name, BigInt(count)])) : undefined;
  };
}
