import { chooseNode, type Need } from "#domain";
import { PaddockError } from "#errors";
import type { Sql } from "#event-log";
import { featuresOf } from "#policy/decision";
import type { Policy } from "#proto/events/v1/policy_pb";
import { findCeiling, listNodes, lockNode, type NodeRecord, nodeLabelsOf } from "#state";
import type { Leases } from "../fleet/leases.ts";

type TenantNeed = Need & { tenant: string; policy?: Policy | undefined };

/** Chooses a node, or throws why there is none. The room stays reserved until the transaction ends. */
export type Placer = (sql: Sql, need: TenantNeed) => Promise<NodeRecord>;

/** A longer list is kept for longer, so that reading it takes the same share of time in a fleet of any size. */
const KEEP_MS_FOR_EACH_NODE = 10;
const MAX_KEEP_MS = 5000;

/**
 * A recent list of the nodes only suggests one. What decides is that node as it is under its own lock, and only a new
 * list can refuse. So placements on different nodes do not wait for each other's commits.
 */
export function createPlacer(leases: Leases): Placer {
  let recent: { nodes: NodeRecord[]; untilMs: number } = { nodes: [], untilMs: 0 };
  const isKept = (): boolean => performance.now() < recent.untilMs;

  async function read(sql: Sql): Promise<NodeRecord[]> {
    const replaced = recent;
    const nodes = await listNodes(sql);
    const untilMs = performance.now() + Math.min(nodes.length * KEEP_MS_FOR_EACH_NODE, MAX_KEEP_MS);
    // A list that came first already counts the choices that were made from it.
    if (recent === replaced) recent = { nodes, untilMs };
    return nodes;
  }

  async function take(sql: Sql, need: Need, { id }: NodeRecord): Promise<NodeRecord | undefined> {
    const listed = recent.nodes.find((node) => node.id === id);
    if (listed) {
      const { cpus, memoryMib } = listed.used;
      listed.used = { cpus: cpus + need.size.cpus, memoryMib: memoryMib + need.size.memoryMib };
    }
    const node = await lockNode(sql, id);
    return node && tryNodes(need, [node]);
  }

  return async (sql, asked) => {
    const [need] = await Promise.all([withTenantRules(sql, asked), isKept() || read(sql)]);
    const suggested = chooseAnswering(need, recent.nodes, leases);
    let node = suggested && (await take(sql, { ...need, allowReboot: false }, suggested));
    // A round fails only when the node has just changed, as when another placement took its room.
    while (!node) node = await take(sql, need, choose(need, await read(sql), leases));
    return node;
  };
}

/** Throws why no node has room now, and reserves nothing. */
export async function checkRoom(sql: Sql, asked: TenantNeed, leases: Leases): Promise<void> {
  choose(await withTenantRules(sql, asked), await listNodes(sql), leases);
}

async function withTenantRules(sql: Sql, { tenant, policy, ...need }: TenantNeed): Promise<Need> {
  const [nodeLabels, ceiling] = await Promise.all([nodeLabelsOf(sql, tenant), findCeiling(sql, tenant)]);
  return { ...need, nodeLabels, policyFeatures: featuresOf(policy, ceiling) };
}

function choose(need: Need, nodes: NodeRecord[], leases: Leases): NodeRecord {
  // A node that is silent but still has its lease may only be restarting.
  return chooseAnswering(need, nodes, leases) ?? chooseNode(need, warmed(need, nodes, leases));
}

function chooseAnswering(need: Need, nodes: NodeRecord[], leases: Leases): NodeRecord | undefined {
  const answering = nodes.filter(({ id }) => leases.isAnswering(id));
  return tryNodes({ ...need, allowReboot: false }, warmed(need, answering, leases));
}

function tryNodes(need: Need, nodes: NodeRecord[]): NodeRecord | undefined {
  try {
    return chooseNode(need, nodes);
  } catch (error) {
    if (error instanceof PaddockError) return undefined;
    throw error;
  }
}

function warmed(need: Need, nodes: NodeRecord[], leases: Leases): NodeRecord[] {
  return nodes.map((node) => (isWarm(node, need, leases) ? { ...node, warm: true } : node));
}

function isWarm({ id, pools }: NodeRecord, { source, size }: Need, leases: Leases): boolean {
  if (!source) return false;
  // Every node soon has a template, and preferring the first would fill it before the others.
  if (!source.nodeId) {
    return pools.some(
      ({ digest, cpus, memoryMib, ready }) =>
        ready > 0 && digest === source.id && cpus === size.cpus && memoryMib === size.memoryMib,
    );
  }
  return source.nodeId === id || (leases.lastHeartbeat(id)?.cachedSnapshotIds.includes(source.id) ?? false);
}
