import { createHash } from "node:crypto";
import type { Sql } from "#event-log";

export interface ApiKey {
  id: string;
  tenant: string;
}

export async function addApiKey(sql: Sql, key: ApiKey & { sha256: string }): Promise<void> {
  await sql`insert into api_keys ${sql(key)} on conflict do nothing`;
}

/** A key is 192 random bits, so a fast hash is enough. */
export async function findApiKey(sql: Sql, secret: string): Promise<ApiKey | undefined> {
  const sha256 = createHash("sha256").update(secret).digest("hex");
  const [key] = await sql<ApiKey[]>`select id, tenant from api_keys where sha256 = ${sha256}`;
  return key;
}
