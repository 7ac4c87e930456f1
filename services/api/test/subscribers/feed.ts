import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { EventSchema } from "#proto/events/v1/event_pb";
import { storeRecords } from "#state";
import type { Rig } from "../rig/index.ts";

export const denial = (host: string) => ({ case: "decision", value: { target: { host }, rule: "default" } });

/** Such as "12" for an event and "r3" for a record. */
export const idOf = ({ position, recordPosition }) => (Number(recordPosition) ? `r${recordPosition}` : `${position}`);

/** Stores a record for each command line, as api would. */
export function addCommands(rig: Rig, fields: { tenant: string; timeMs?: number }, lines: string[][]) {
  const time = timestampFromMs(fields.timeMs ?? Date.now());
  const records = lines.map((argv) =>
    create(EventSchema, {
      ...fields,
      stream: "sandbox/sbx-0",
      time,
      payload: { case: "commandStarted", value: { argv } },
    }),
  );
  return storeRecords(rig.state.sql, records);
}

export async function readAll(client, options = {}) {
  const batches = [];
  for await (const batch of client.subscribe({ follow: false, ...options })) batches.push(batch);
  return {
    batches,
    events: batches.flatMap(({ events }) => events),
    cursor: batches.at(-1).cursor,
    removed: batches.reduce((sum, { removedRecords }) => sum + removedRecords, 0),
  };
}
