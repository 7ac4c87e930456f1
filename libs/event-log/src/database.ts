import postgres from "postgres";

export type Database = postgres.Sql;

/** What runs a query: the pool, or one transaction. */
export type Sql = postgres.ISql;

/** The keys of the advisory locks. */
export const locks = { schema: 7_001, order: 7_002, relay: 7_003 };

/** Column names arrive in camel case. JSON values are left as they are. */
export function connectDatabase(url: string, poolSize = 10): Database {
  return postgres(url, {
    max: poolSize,
    connect_timeout: 5,
    max_lifetime: null,
    backoff: () => 0.1,
    onnotice: () => {},
    transform: { column: { from: postgres.toCamel } },
  });
}

/** Whether Postgres was out of reach, so that the same call may work later. */
export function isConnectionFault(error: unknown): boolean {
  const code = String((error as { code?: unknown } | undefined)?.code);
  return /^(ECONN|EPIPE|ETIMEDOUT|EHOSTUNREACH|ENETUNREACH|ENOTFOUND|EAI_AGAIN|CONNECT|08|57P0|53300)/.test(code);
}
