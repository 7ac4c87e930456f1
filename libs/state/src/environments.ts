import type { Sql } from "#event-log";

export async function writeEnvironment(sql: Sql, sandboxId: string, env: Record<string, string>): Promise<void> {
  if (Object.keys(env).length > 0) await sql`insert into environments values (${sandboxId}, ${sql.json(env)})`;
}

export async function readEnvironment(sql: Sql, sandboxId: string): Promise<Record<string, string>> {
  const [row] = await sql<{ env: Record<string, string> }[]>`
    select env from environments where sandbox_id = ${sandboxId}`;
  return row?.env ?? {};
}

/** The hooks of a sandbox whose events have only their programs' names. */
export type WithheldHooks = Partial<Record<"onRestore" | "task", { argv: string[]; cwd: string; user: string }>>;

/** Call it after `writeEnvironment`. */
export async function writeHooks(sql: Sql, sandboxId: string, hooks: WithheldHooks): Promise<void> {
  if (!hooks.onRestore && !hooks.task) return;
  await sql`insert into environments values (${sandboxId}, '{}', ${sql.json(hooks)})
    on conflict (sandbox_id) do update set hooks = excluded.hooks`;
}

export async function readHooks(sql: Sql, sandboxId: string): Promise<WithheldHooks> {
  const [row] = await sql<{ hooks: WithheldHooks | null }[]>`
    select hooks from environments where sandbox_id = ${sandboxId}`;
  return row?.hooks ?? {};
}
