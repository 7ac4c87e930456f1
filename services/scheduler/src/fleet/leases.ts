import { type Contact, grantMs, hasExpired, hearBus, hearNode, isWitness, type LeaseView } from "#domain";
import type { Heartbeat } from "#proto/node/v1/control_pb";

/** What the log has said of a node's sandboxes, by their id. `settled`: it has taken their start. */
export type Confirmed = Map<string, { epoch: number; settled: boolean }>;

/** Who was heard when. It is all in memory: a lease is renewed without Postgres. */
export interface Leases {
  /** The caller keeps up what this returns. It is a new, empty map once the node's grant has run out. */
  renew(nodeId: string, heartbeat: Heartbeat): Confirmed;
  /** The bus has just answered. */
  hearBus(): void;
  /** Gives every node a whole lease, because the silence so far may have been the scheduler's own deafness. */
  startOver(): void;
  grantMs(): number;
  lastHeartbeat(nodeId: string): Heartbeat | undefined;
  /** It was heard a moment ago. */
  isAnswering(nodeId: string): boolean;
  hasExpired(nodeId: string): boolean;
  /** Some node has been heard for a whole lease. */
  hasWitness(): boolean;
}

const ANSWERING_MS = 5000;

export function createLeases({ leaseMs }: { leaseMs: number }): Leases {
  const nodes = new Map<string, { heartbeat: Heartbeat; contact: Contact; confirmed: Confirmed }>();
  let bus: Contact | undefined;
  const view = (): LeaseView => ({ leaseMs, nowMs: performance.now(), bus });
  return {
    renew(nodeId, heartbeat) {
      const last = nodes.get(nodeId);
      const contact = hearNode(last?.contact, view());
      const confirmed: Confirmed = contact.sinceMs === last?.contact.sinceMs ? last.confirmed : new Map();
      nodes.set(nodeId, { heartbeat, contact, confirmed });
      return confirmed;
    },
    hearBus() {
      bus = hearBus(view());
    },
    startOver() {
      bus &&= { ...bus, sinceMs: performance.now() };
    },
    grantMs: () => grantMs(view()),
    lastHeartbeat: (nodeId) => nodes.get(nodeId)?.heartbeat,
    isAnswering: (nodeId) => performance.now() - (nodes.get(nodeId)?.contact.lastMs ?? -Infinity) < ANSWERING_MS,
    hasExpired: (nodeId) => hasExpired(nodes.get(nodeId)?.contact, view()),
    hasWitness: () => [...nodes.values()].some(({ contact }) => isWitness(contact, view())),
  };
}
