import type { Sql } from "#event-log";

/** E2B's clients name a build first, then upload its files, and only then send its steps. */
export interface E2bBuildRow {
  id: string;
  tenant: string;
  /** The first call's, as JSON. */
  request: string;
  /** Empty until the steps have come. */
  operationId: string;
  /** For each of the builder's steps, the client's name for the step that it came from. */
  stepNames: string[];
  /** Empty until a client has seen the build succeed. */
  digest: string;
}

export async function addE2bBuild(sql: Sql, build: Pick<E2bBuildRow, "id" | "tenant" | "request">): Promise<void> {
  await sql`insert into e2b_builds values (${build.id}, ${build.tenant}, ${build.request}::text::jsonb)`;
}

export async function findE2bBuild(sql: Sql, tenant: string, id: string): Promise<E2bBuildRow | undefined> {
  const [row] = await sql<E2bBuildRow[]>`
    select id, tenant, request::text, operation_id, step_names, digest from e2b_builds
    where tenant = ${tenant} and id = ${id}`;
  return row;
}

export async function updateE2bBuild(sql: Sql, { id, operationId, stepNames, digest }: E2bBuildRow): Promise<void> {
  await sql`update e2b_builds set operation_id = ${operationId}, step_names = ${stepNames}::text[], digest = ${digest}
    where id = ${id}`;
}

/** The newest build of each digest. */
export async function findE2bBuildIds(sql: Sql, tenant: string, digests: string[]): Promise<Map<string, string>> {
  const rows = await sql<{ id: string; digest: string }[]>`
    select id, digest from e2b_builds where tenant = ${tenant} and digest = any(${digests}::text[]) order by time`;
  return new Map(rows.map(({ id, digest }) => [digest, id]));
}
