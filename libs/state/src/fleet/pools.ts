import { create } from "@bufbuild/protobuf";
import { DEFAULT_SIZE } from "#domain";
import type { Projection, Sql } from "#event-log";
import { type Pool, PoolSchema } from "#proto/events/v1/types_pb";
import { projectEvents } from "../event-codec.ts";

export const POOL_STREAM = "pools";

export const poolProjection: Projection = {
  name: "pools",
  version: 1,
  tables: ["pools"],
  schema: `
    create table pools (
      name text not null,
      cpus integer not null,
      memory_mib integer not null,
      count integer not null,
      primary key (name, cpus, memory_mib)
    );`,
  apply: projectEvents(async (sql, { payload }) => {
    if (payload.case === "poolSet" && payload.value.pool) {
      const { template, size = DEFAULT_SIZE, count } = payload.value.pool;
      await sql`insert into pools values (${template?.name ?? ""}, ${size.cpus}, ${size.memoryMib}, ${count})
        on conflict (name, cpus, memory_mib) do update set count = excluded.count`;
    }
    if (payload.case === "poolDeleted") {
      const { templateName, size = DEFAULT_SIZE } = payload.value;
      await sql`delete from pools where name = ${templateName} and cpus = ${size.cpus} and memory_mib = ${size.memoryMib}`;
    }
  }),
};

/** A pool follows its template's tag, so the digest is today's. */
export async function listPools(sql: Sql): Promise<Pool[]> {
  const rows = await sql<{ name: string; digest: string; cpus: number; memoryMib: number; count: number }[]>`
    select * from pools join templates using (name) order by name, cpus, memory_mib`;
  return rows.map(({ name, digest, cpus, memoryMib, count }) =>
    create(PoolSchema, { template: { name, digest }, size: { cpus, memoryMib }, count }),
  );
}
