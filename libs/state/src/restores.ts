import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import type { Sql } from "#event-log";
import type { State } from "./state.ts";

export const RESTORE_STREAM = "restores";

const BACKUP_LOCK = 7_201;
const START_OF_2025_SECONDS = 1_735_689_600;

/** From a restore until an operator accepts it, nothing is destroyed for being unknown to the database. */
export async function isRestorePending(sql: Sql): Promise<boolean> {
  const [last] = await sql<{ type: string }[]>`
    select type from events where stream = ${RESTORE_STREAM} and type in ('database_restored', 'restore_accepted')
    order by version desc limit 1`;
  return last?.type === "database_restored";
}

/** For a database that has been put back, with no service running. Returns the new generation. */
export function beginGeneration(state: State): Promise<number> {
  return state.transact("service/restore", async ({ sql, record }) => {
    // From the clock, because the same backup may have been restored before, and nodes have seen that generation.
    const [{ generation, time, seen }] = await sql<[{ generation: number; time: Date | null; seen: Date | null }]>`
      update log_generation
      set generation = greatest(generation + 1, extract(epoch from now())::bigint - ${START_OF_2025_SECONDS})
      returning generation, (select time from events order by id desc limit 1),
        (select max(time) from node_sightings) as seen`;
    const [lastEventTime, lastSeenTime] = [time, seen && time && seen > time ? seen : time].map((each) =>
      each ? timestampFromDate(each) : undefined,
    );
    const value = { generation, lastEventTime, lastSeenTime };
    await record({ stream: RESTORE_STREAM }, { case: "databaseRestored", value });
    return generation;
  });
}

/** Holds garbage collection for as long as the connection lasts. */
export async function holdForBackup(connection: Sql): Promise<void> {
  await connection`select pg_advisory_lock_shared(${BACKUP_LOCK})`;
}

/** In a transaction, and no backup begins before its end. */
export async function mayCollectGarbage(sql: Sql): Promise<boolean> {
  const [{ free }] = await sql<[{ free: boolean }]>`select pg_try_advisory_xact_lock(${BACKUP_LOCK}) as free`;
  return free && !(await isRestorePending(sql));
}
