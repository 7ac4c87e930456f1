// A failover to a replica that was behind puts the database back in time, and tells nobody. The relay notices, because
// the bus has what the log lacks. The mark that it leaves stays until a restore begins a new generation.
import { PaddockError } from "#errors";
import type { Sql } from "./database.ts";

export function lostEventsError(): PaddockError {
  return new PaddockError(
    "setup_failed",
    "the database has lost committed events, as after a failover to a replica that was behind; stop the services " +
      "and run `paddock restore --in-place --cluster FOLDER` (docs/postgres.md, under Lost events)",
  );
}

export async function markLostEvents(sql: Sql): Promise<void> {
  await sql`update log_generation set has_lost_events = true`;
}

export async function hasLostEvents(sql: Sql): Promise<boolean> {
  return (await sql`select from log_generation where has_lost_events`).length > 0;
}
