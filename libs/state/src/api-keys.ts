import { createHash } from "node:crypto";
import type { Sql } from "#event-log";

/** Each includes those before it. */
export const SCOPES = ["read", "run", "manage", "admin"] as const;
export type Scope = (typeof SCOPES)[number];

/** All that a limited key reaches, beside the sandboxes that it makes. */
export interface KeyLimits {
  sandboxIds: string[];
  secrets: string[];
}

export interface ApiKey {
  id: string;
  tenant: string;
  name: string;
  scope: Scope;
  /** The keys that it was minted from, oldest first. It ends with any of them. */
  ancestorIds: string[];
  limits: KeyLimits | null;
  createTime: Date;
  expireTime: Date | null;
  revokeTime: Date | null;
}

/** With no more than is required, it is an admin's key that never expires. */
export type NewApiKey = Pick<ApiKey, "id" | "tenant"> & Partial<ApiKey> & { sha256: string };

const COLUMNS = "id tenant name scope ancestor_ids limits create_time expire_time revoke_time".split(" ");

/** A key is 192 random bits, so a fast hash is enough. */
export function hashKey(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

export function keyStream(id: string): string {
  return `key/${id}`;
}

export async function addApiKey(sql: Sql, key: NewApiKey): Promise<void> {
  const { id, tenant, sha256, name = "", scope = "admin", ancestorIds = [], limits, expireTime = null } = key;
  await sql`
    insert into api_keys (id, tenant, sha256, name, scope, ancestor_ids, limits, expire_time)
    values (${id}, ${tenant}, ${sha256}, ${name}, ${scope}, ${ancestorIds}::text[],
      ${limits ? sql.json({ ...limits }) : null}, ${expireTime})
    on conflict do nothing`;
}

export async function findApiKey(sql: Sql, secret: string): Promise<ApiKey | undefined> {
  const [key] = await sql<ApiKey[]>`select ${sql(COLUMNS)} from api_keys where sha256 = ${hashKey(secret)}`;
  return key;
}

export async function findApiKeys(sql: Sql, ids: string[]): Promise<ApiKey[]> {
  return sql<ApiKey[]>`select ${sql(COLUMNS)} from api_keys where id = any(${ids}::text[])`;
}

/** The tenant's keys that still work, oldest first. */
export async function listApiKeys(sql: Sql, tenant: string): Promise<ApiKey[]> {
  return sql<ApiKey[]>`
    select ${sql(COLUMNS)} from api_keys
    where tenant = ${tenant} and revoke_time is null and coalesce(expire_time > ${new Date()}, true)
    order by create_time, id`;
}

/** Keeps a key from being minted while its parent is revoked. It comes after the locks on sandboxes. */
export async function lockApiKeys(sql: Sql, tenant: string): Promise<void> {
  await sql`select pg_advisory_xact_lock(hashtextextended(${`keys/${tenant}`}, 1))`;
}

export async function markRevoked(sql: Sql, ids: string[], time: Date): Promise<void> {
  await sql`update api_keys set revoke_time = ${time} where id = any(${ids}::text[])`;
}
