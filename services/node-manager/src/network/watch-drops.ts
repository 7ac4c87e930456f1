import { type NetworkNamespace, readDropCounts } from "#host";
import { watchTap } from "./watch-tap.ts";

/** Returns a function that gives the frames dropped since its last call, by filter, or nothing if there were none. */
export function watchDrops(namespace: NetworkNamespace): () => Promise<Record<string, bigint> | undefined> {
  const whenMoved = watchTap(namespace);
  return () =>
    whenMoved(async () => {
      const all = Object.entries(await readDropCounts(namespace, undefined, "reset"));
      const counts = all.filter(([, count]) => count > 0);
      return counts.length > 0 ? Object.fromEntries(counts.map(([name, count]) => [name, BigInt(count)])) : undefined;
    });
}
