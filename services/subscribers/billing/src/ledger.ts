import type { Sql, View } from "#subscriber";
import { type Account, concernsAll, keysOf, METERED_TYPES, meterAll } from "./meter.ts";

const HOLDING = `
  tenant text not null,
  sandbox_id text not null,
  labels jsonb not null,
  from_ms bigint not null,
  cpus integer not null,
  memory_mib integer not null,
  stored_bytes numeric not null`;

/** The meter's accounts and lines, in Postgres. `totals` has the sums of all lines, for the metrics. */
export const ledger: View = {
  version: 2,
  types: METERED_TYPES,
  tables: ["accounts", "lines", "totals"],
  schema: `
    create table accounts (key text primary key, size jsonb not null, ${HOLDING});
    create index on accounts (tenant) where memory_mib > 0 or stored_bytes > 0;
    create table lines (${HOLDING}, to_ms bigint not null, egress_bytes numeric not null, ingress_bytes numeric not null);
    create index on lines (tenant, to_ms);
    create index on lines (sandbox_id);
    create table totals (
      tenant text primary key,
      cpu_ms numeric not null,
      mib_ms numeric not null,
      byte_ms numeric not null,
      egress_bytes numeric not null
    );`,

  async apply(sql, { events }) {
    if (events.length === 0) return;
    const found = await sql<Account[]>`
      select key, size, tenant, sandbox_id, labels, from_ms::float8, cpus, memory_mib, stored_bytes::float8
      from accounts where key = any(${events.flatMap(keysOf)}::text[])
        ${events.some(concernsAll) ? sql`or memory_mib > 0 or stored_bytes > 0` : sql``}`;
    const before = new Map(found.map((account) => [account.key, account]));
    const { accounts, lines } = meterAll(before, events);
    const stale = found.filter((account) => accounts.get(account.key) !== account).map(({ key }) => key);
    const fresh = [...accounts.values()].filter((account) => before.get(account.key) !== account);
    await sql`delete from accounts where key = any(${stale}::text[])`;
    await sql`insert into accounts select * from jsonb_populate_recordset(null::accounts, ${asRows(sql, fresh)})`;
    await sql`
      with added as (
        insert into lines select * from jsonb_populate_recordset(null::lines, ${asRows(sql, lines)})
        returning *, (to_ms - from_ms)::numeric as ms)
      insert into totals as t
      select tenant, sum(cpus * ms), sum(memory_mib * ms), sum(stored_bytes * ms), sum(egress_bytes) from added group by 1
      on conflict (tenant) do update set cpu_ms = t.cpu_ms + excluded.cpu_ms, mib_ms = t.mib_ms + excluded.mib_ms,
        byte_ms = t.byte_ms + excluded.byte_ms, egress_bytes = t.egress_bytes + excluded.egress_bytes`;
  },
};

/** As JSON with the columns' names. */
function asRows(sql: Sql, items: object[]): ReturnType<Sql["json"]> {
  const column = (field: string): string => field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return sql.json(
    items.map((item) => Object.fromEntries(Object.entries(item).map(([field, value]) => [column(field), value]))),
  );
}
