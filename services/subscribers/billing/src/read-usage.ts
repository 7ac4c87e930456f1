import type { Sql } from "#subscriber";

export interface UsageQuery {
  /** Or "*". */
  tenant: string;
  fromMs: number;
  /** No later than now: an account that is still open counts up to it. */
  toMs: number;
  sandboxId: string;
  labels: Record<string, string>;
  bySandbox: boolean;
  byLabels: string[];
  /** The `group` of the last row that the caller has, or empty. */
  after: string[];
  limit: number;
}

export interface UsageRow {
  /** The tenant, the sandbox, and the value of each of `byLabels`. What it lacks is empty. */
  group: string[];
  vcpuSeconds: number;
  memoryMibSeconds: number;
  storedByteHours: number;
  egressBytes: string;
  ingressBytes: string;
}

/** Cuts lines and accounts to the period. The sums are exact until their last division, so periods add up. */
export async function readUsage(sql: Sql, query: UsageQuery): Promise<UsageRow[]> {
  const { tenant, fromMs, toMs, sandboxId, labels, bySandbox, byLabels, after, limit } = query;
  const labelValues = byLabels.reduce((list, name) => sql`${list}, coalesce(labels ->> ${name}::text, '')`, sql``);
  return sql<UsageRow[]>`
    with held as (
      select tenant, sandbox_id, labels, from_ms, to_ms, cpus, memory_mib, stored_bytes, egress_bytes, ingress_bytes
      from lines where to_ms > ${fromMs} and from_ms < ${toMs}
      union all
      select tenant, sandbox_id, labels, from_ms, ${toMs}::bigint, cpus, memory_mib, stored_bytes, 0, 0
      from accounts where memory_mib > 0 or stored_bytes > 0),
    cut as (
      select *, (least(to_ms, ${toMs}) - greatest(from_ms, ${fromMs}))::numeric as ms,
        array[tenant, ${bySandbox ? sql`sandbox_id` : sql`''`} ${labelValues}] collate "C" as "group"
      from held
      where labels @> ${sql.json(labels)}
        ${tenant === "*" ? sql`` : sql`and tenant = ${tenant}`}
        ${sandboxId ? sql`and sandbox_id = ${sandboxId}` : sql``})
    select to_jsonb("group") as "group",
      sum(cpus * ms)::float8 / 1000 as vcpu_seconds,
      sum(memory_mib * ms)::float8 / 1000 as memory_mib_seconds,
      sum(stored_bytes * ms)::float8 / 3600000 as stored_byte_hours,
      sum(egress_bytes)::text as egress_bytes,
      sum(ingress_bytes)::text as ingress_bytes
    from cut where ms > 0 and cut."group" > array(select jsonb_array_elements_text(${sql.json(after)}))
    group by cut."group" order by cut."group" limit ${limit}`;
}
