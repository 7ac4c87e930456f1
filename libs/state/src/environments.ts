import type { Sql } from "#event-log";

export async function writeEnvironment(sql: Sql, sandboxId: string, env: Record<string, string>): Promise<void> {
  if (Object.keys(env).length > 0) await sql`insert into environments values (${sandboxId}, ${sql.json(env)})`;
}

export async function readEnvironment(sql: Sql, sandboxId: string): Promise<Record<string, string>> {
  const [row] = await sql<{ env: Record<string, string> }[]>`
    select env from environments where sandbox_id = ${sandboxId}`;
  return row?.env ?? {};
}
