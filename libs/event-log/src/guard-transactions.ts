import { setImmediate as nextTurn } from "node:timers/promises";
import type postgres from "postgres";

type Work = (sql: postgres.TransactionSql) => unknown;

/**
 * When a transaction's connection closes, the driver fails the transaction but lets its function go on. What that
 * sends next, its commit or rollback included, crashes the process or runs on the connection's next session, outside
 * the transaction. With this, a transaction that has failed sends nothing more.
 */
export function guardTransactions(database: postgres.Sql): postgres.Sql {
  const { begin } = database;

  function guardedBegin(work: Work): Promise<unknown> {
    let failure: { error: unknown } | undefined;
    function unlessFailed<T>(use: () => T): T {
      if (failure) throw failure.error;
      return use();
    }
    const guard: ProxyHandler<postgres.TransactionSql> = {
      apply: (sql, self, args) => unlessFailed(() => Reflect.apply(sql, self, args)),
      get: (sql, name) => unlessFailed(() => Reflect.get(sql, name)),
    };
    const outcome = begin(async (sql) => {
      try {
        const result = work(new Proxy(sql, guard));
        return await (Array.isArray(result) ? Promise.all(result) : result);
      } catch (error) {
        // A query hears of the closing before its transaction does.
        await nextTurn();
        throw error;
      } finally {
        // The caller has its answer, and the driver must never come to its commit or rollback.
        if (failure) await new Promise(() => {});
      }
    });
    return outcome.catch((error: unknown) => {
      failure = { error };
      throw error;
    });
  }

  return Object.assign(database, { begin: guardedBegin });
}
