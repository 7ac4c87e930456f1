// The database's part of a rotation. It is one transaction, whose event tells a later run that it has been committed.
import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorCode, messageOf, PaddockError, toPaddockError } from "#errors";
import { connectDatabase, isConnectionFault, type Sql } from "#event-log";
import {
  checkOf,
  eraseTraces,
  findLastRotation,
  lockForRotation,
  openState,
  type RevokedByRotation,
  recordRotation,
  type State,
} from "#state";
import { SUBSCRIBER_ROLES } from "../backup/owners.ts";
import { type DataKeys, type Reencrypted, ROTATED_COLUMNS, reencrypt, requireKeysOf } from "./reencrypt.ts";

export interface DatabaseRotation {
  databaseUrl: string;
  /** The new password of the URL's user. Without it the password stays, as the operator's own. */
  password?: string;
  from: DataKeys;
  to: DataKeys;
}

export type Rotated = Reencrypted & RevokedByRotation;

export interface RotationReply {
  /** Absent if an earlier run has committed the rotation. */
  rotated?: Rotated;
  /** This run has certainly committed no part of it. */
  refusal?: { code: ErrorCode; message: string };
}

/** It tells this process's sessions from those of the services. */
const APPLICATION = "paddock-rotate-keys";
const WRONG_PASSWORD = "28P01";
/** A session is listed for a moment after its client has closed it. */
const LEAVING_MS = 3000;

/** It can be repeated. If it throws, the rotation may have been committed. */
export async function rotateDatabase(rotation: DatabaseRotation): Promise<RotationReply> {
  let state: State | undefined;
  let mayBeCommitted = false;
  try {
    const opened = await openState({ databaseUrl: await findUnusedDatabase(rotation) });
    state = opened;
    const rotated = await opened.transact("service/rotation", async (transaction) => {
      const { sql } = transaction;
      await sql`set local synchronous_commit = on`;
      await sql`set local statement_timeout = 0`;
      await lockForRotation(sql);
      mayBeCommitted = (await findLastRotation(sql))?.secretCheck === checkOf(rotation.to.clusterSecret);
      if (mayBeCommitted) return undefined;
      await requireUnused(sql);
      const reencrypted = await reencrypt(sql, rotation);
      const revoked = await recordRotation(transaction, rotation.to);
      if (rotation.password) await changePassword(sql, rotation.password);
      mayBeCommitted = true;
      return { ...reencrypted, ...revoked };
    });
    await eraseOldValues(withPassword(rotation));
    return { rotated };
  } catch (error) {
    if (mayBeCommitted) throw error;
    if (isConnectionFault(error))
      return { refusal: { code: "unavailable", message: `the database does not answer: ${messageOf(error)}` } };
    return { refusal: { code: toPaddockError(error).code, message: messageOf(error) } };
  } finally {
    await state?.close();
  }
}

/** Gives the URL with the password that works. It comes before the migrations, which would stop an older release. */
async function findUnusedDatabase(rotation: DatabaseRotation): Promise<string> {
  const { databaseUrl, password, from, to } = rotation;
  const url = `${databaseUrl}${databaseUrl.includes("?") ? "&" : "?"}application_name=${APPLICATION}`;
  const database = connectDatabase(url, 1);
  try {
    const [hasLog] = await database`select where to_regclass('events') is not null`;
    if (!hasLog) throw new PaddockError("wrong_state", "the database is empty, so it has no keys to rotate");
    if ((await findLastRotation(database))?.secretCheck !== checkOf(to.clusterSecret)) {
      await requireUnused(database);
      await requireKeysOf(database, from);
    }
    return url;
  } catch (error) {
    if (!password || (error as { code?: string }).code !== WRONG_PASSWORD) throw error;
    return await findUnusedDatabase({ databaseUrl: withPassword(rotation), from, to });
  } finally {
    await database.end({ timeout: 2 });
  }
}

function withPassword({ databaseUrl, password }: DatabaseRotation): string {
  return password ? Object.assign(new URL(databaseUrl), { password }).href : databaseUrl;
}

/** A session that was opened with the old password would outlive it, so each one of Paddock's roles counts. */
async function requireUnused(sql: Sql): Promise<void> {
  for (const deadline = performance.now() + LEAVING_MS; ; await sleep(100)) {
    await sql`select pg_stat_clear_snapshot()`;
    const clients = await sql<{ client: string }[]>`
      select distinct usename || ' from ' || coalesce(host(client_addr), 'its own machine') as client
      from pg_stat_activity
      where datname = current_database() and application_name <> current_setting('application_name')
        and (usename = session_user or usename in ${sql(SUBSCRIBER_ROLES)})
      order by 1 limit 10`;
    if (clients.length === 0) return;
    if (performance.now() < deadline) continue;
    const names = clients.map(({ client }) => client).join(", ");
    const advice = "stop every service first, and have a pooler close its connections";
    throw new PaddockError("wrong_state", `the database is in use (${names}); ${advice}`);
  }
}

async function changePassword(sql: Sql, password: string): Promise<void> {
  const [{ statement }] = await sql<[{ statement: string }]>`
    select format('alter role session_user password %L', ${password}::text) as statement`;
  await sql.unsafe(statement);
}

/** An update leaves the old value in a dead row, in the planner's statistics and in the WAL. */
async function eraseOldValues(url: string): Promise<void> {
  const database = connectDatabase(url, 1);
  try {
    const tables = new Set(ROTATED_COLUMNS.map(({ table }) => table));
    for (const table of tables) await database`vacuum (full, analyze) ${database(table)}`;
    await eraseTraces(database);
  } catch (error) {
    if (isConnectionFault(error)) throw error;
    // Only services that run can make room on a full disk, so a fault here must not hold the rotation up.
    console.error(`The database's files may keep values under the old keys until it reuses them: ${messageOf(error)}`);
  } finally {
    await database.end({ timeout: 2 });
  }
}
