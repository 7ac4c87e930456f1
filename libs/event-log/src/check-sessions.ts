import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PaddockError } from "#errors";
import { connectDatabase } from "./database.ts";
import { isConnectionFault, outageError } from "./outage.ts";

/** Round trips are counted, and not time, so that a stall is not taken for a lost notification. */
const MAX_ROUND_TRIPS = 80;
const NOTIFICATIONS = 3;

/**
 * Refuses a pooler that does not give each connection a session of its own, since locks and prepared statements live
 * in one. A connection that listens is told of a notification while it is idle. Behind such a pooler an idle connection
 * has no session, so it cannot be told, however many sessions the pooler has and whoever else uses them.
 */
export async function checkSessions(url: string): Promise<void> {
  const channel = `paddock_${randomBytes(8).toString("hex")}`;
  let heard = 0;
  let isShared = false;
  const listener = connectDatabase(url, 1, { onnotify: () => heard++ });
  const notifier = connectDatabase(url, 1, { onnotify: () => (isShared = true) });
  try {
    await notifier.unsafe("begin");
    await notifier.unsafe("commit");
    const { state: session } = await listener.unsafe(`listen ${channel}`);
    for (let sent = 0; sent < NOTIFICATIONS; sent++) await notifier.unsafe(`notify ${channel}`);
    for (let trips = 0; heard < NOTIFICATIONS && !isShared && trips < MAX_ROUND_TRIPS; trips++) {
      await sleep(trips);
      await notifier.unsafe("select");
    }
    if (heard >= NOTIFICATIONS) return;
    const { state } = await listener.unsafe(`unlisten ${channel}`);
    throw state.pid === session.pid ? refusal("transaction") : outageError();
  } catch (error) {
    if (messageOf(error).includes("statement pooling mode")) throw refusal("statement");
    if (!isConnectionFault(error)) throw error;
    // This is for the operator, who may know the address.
    throw new PaddockError("unavailable", `${outageError(error).message} (${messageOf(error)})`, { cause: error });
  } finally {
    await Promise.all([listener.end({ timeout: 1 }), notifier.end({ timeout: 1 })]);
  }
}

function refusal(mode: string): PaddockError {
  const advice = "use session mode (pool_mode = session in PgBouncer), or connect to Postgres itself";
  return new PaddockError(
    "setup_failed",
    `the database's pooler is in ${mode} mode, which Paddock cannot use; ${advice}`,
  );
}
