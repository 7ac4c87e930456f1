import postgres from "postgres";
import { hostOf, isLoopback, verifying } from "#links";

export type Database = postgres.Sql;

/** What runs a query: the pool, or one transaction. */
export type Sql = postgres.ISql;

/** The keys of the advisory locks. */
export const locks = { schema: 7_001, order: 7_002, relay: 7_003 };

/** Postgres ends the session of a machine that is gone within ten seconds, and with it the locks that others wait for. */
const NOTICE_A_LOST_CLIENT = {
  tcp_keepalives_idle: 4,
  tcp_keepalives_interval: 2,
  tcp_keepalives_count: 3,
  tcp_user_timeout: 10_000,
};

/** Off loopback it always verifies the server, whatever `sslmode` says. Column names arrive in camel case. JSON values are left as they are. */
export function connectDatabase(url: string, poolSize = 10): Database {
  const host = hostOf(new URL(url));
  return postgres(url, {
    ...(!isLoopback(host) && { ssl: verifying({ hosts: [host] }), connection: NOTICE_A_LOST_CLIENT, keep_alive: 4 }),
    max: poolSize,
    infer: true,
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
