import type { EventBatch } from "#sdk";
import { collectMetric } from "#service";
import type { Migration, Sql } from "#subscriber";

/** A counter must never fall, and a total does when a sandbox turns out to have been lost a while ago. */
export const peaksMigration: Migration = {
  name: "peaks-1",
  script: "create table peaks (metric text, tenant text, value numeric not null, primary key (metric, tenant));",
};

/** A batch comes at least this often, so open accounts are not counted on through an outage. */
const QUIET_MS = 25_000;

const METRICS = [
  { name: "vcpu_seconds", help: "vCPUs of running sandboxes, times seconds.", column: "cpu_ms", scale: 1 / 1000 },
  {
    name: "memory_byte_seconds",
    help: "Memory of running and paused sandboxes, times seconds.",
    column: "mib_ms",
    scale: 2 ** 20 / 1000,
  },
  { name: "stored_byte_seconds", help: "Bytes in the store, times seconds.", column: "byte_ms", scale: 1 / 1000 },
  { name: "egress_bytes", help: "Bytes that sandboxes sent to the network.", column: "egress_bytes", scale: 1 },
];

/** Exports each tenant's totals, except during a replay. The result must be given every batch. */
export function exportUsage(sql: Sql): (batch: EventBatch) => void {
  let completeMs: number | undefined;
  let position = 0;

  for (const { name, help, column, scale } of METRICS) {
    collectMetric({ name: `paddock_usage_${name}_total`, help, labels: ["tenant"], type: "counter" }, async () => {
      if (completeMs === undefined) return [];
      const rows = await sql<{ tenant: string; value: number }[]>`
        with open as (
          select *, greatest(0, ${Math.min(Date.now(), completeMs + QUIET_MS)} - from_ms)::numeric as ms
          from accounts where memory_mib > 0 or stored_bytes > 0),
        parts as (select * from totals union all select tenant, cpus * ms, memory_mib * ms, stored_bytes * ms, 0 from open)
        insert into peaks select ${name}, tenant, sum(${sql(column)}) from parts group by tenant order by tenant
        on conflict (metric, tenant) do update set value = greatest(peaks.value, excluded.value)
        returning tenant, value::float8`;
      return rows.map(({ tenant, value }) => ({ labels: { tenant }, value: value * scale }));
    });
  }

  return ({ cursor, completeTime }) => {
    completeMs = completeTime?.getTime() ?? (cursor.position < position ? undefined : completeMs);
    position = cursor.position;
  };
}
