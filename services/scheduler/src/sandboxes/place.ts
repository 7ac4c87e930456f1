import { chooseNode, type Need } from "#domain";
import type { Sql } from "#event-log";
import { listNodes, type NodeRecord, nodeLabelsOf } from "#state";
import type { Leases } from "../fleet/leases.ts";

const PLACEMENT_LOCK = 7_101;

/** Chooses a node, or throws why there is none. In a transaction, the room stays reserved until its end. */
export async function findRoom(sql: Sql, asked: Need & { tenant: string }, leases: Leases): Promise<NodeRecord> {
  const need = { ...asked, nodeLabels: await nodeLabelsOf(sql, asked.tenant) };
  await sql`select pg_advisory_xact_lock(${PLACEMENT_LOCK})`;
  const nodes = await listNodes(sql);
  const answering = nodes.filter(({ id }) => leases.isAnswering(id));
  const warmed = (node: NodeRecord): NodeRecord => ({ ...node, warm: isWarm(node, need, leases) });
  try {
    return chooseNode({ ...need, allowReboot: false }, answering.map(warmed));
  } catch {
    // A node that is silent but still has its lease may only be restarting.
    return chooseNode(need, nodes.map(warmed));
  }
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
