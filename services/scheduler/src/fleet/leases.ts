import type { Heartbeat } from "#proto/node/v1/control_pb";

/** Who was heard when. It is all in memory: a lease is renewed without Postgres. */
export interface Leases {
  renew(nodeId: string, heartbeat: Heartbeat): void;
  lastHeartbeat(nodeId: string): Heartbeat | undefined;
  /** It was heard a moment ago. */
  isAnswering(nodeId: string): boolean;
  hasExpired(nodeId: string): boolean;
  /** Gives every node a whole lease, because the silence so far may have been the scheduler's own deafness. */
  startOver(): void;
}

const ANSWERING_MS = 5000;

export function createLeases({ leaseMs }: { leaseMs: number }): Leases {
  const heard = new Map<string, { heartbeat: Heartbeat; atMs: number }>();
  let listeningSinceMs = performance.now();
  const heardAtMs = (nodeId: string): number => heard.get(nodeId)?.atMs ?? Number.NEGATIVE_INFINITY;
  return {
    renew: (nodeId, heartbeat) => void heard.set(nodeId, { heartbeat, atMs: performance.now() }),
    lastHeartbeat: (nodeId) => heard.get(nodeId)?.heartbeat,
    isAnswering: (nodeId) => performance.now() - heardAtMs(nodeId) < ANSWERING_MS,
    hasExpired: (nodeId) => performance.now() - Math.max(heardAtMs(nodeId), listeningSinceMs) > leaseMs,
    startOver() {
      listeningSinceMs = performance.now();
    },
  };
}
