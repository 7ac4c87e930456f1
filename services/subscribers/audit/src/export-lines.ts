import { type JsonObject, toJson } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type ExportAuditLogRequest, ExportAuditLogRequestSchema } from "#proto/api/v1/audit_log_pb";
import { type Event, EventSchema } from "#proto/events/v1/event_pb";
import type { Sql } from "#subscriber";
import { createChainWriter } from "./chain-writer.ts";
import { findRemovals, readEntries } from "./entries.ts";
import type { SigningKey } from "./signing-key.ts";

/** The first line says what was asked for, so that a narrow export cannot pass for a wide one. */
export async function* exportLines(call: {
  sql: Sql;
  key: SigningKey;
  request: ExportAuditLogRequest;
  actor: string;
}): AsyncIterable<{ lines: string[] }> {
  const { sql, key, request, actor } = call;
  const chain = createChainWriter(key);
  const removedRecords = await findRemovals(sql, request.startTime ? timestampDate(request.startTime) : new Date(0));
  const filter = toJson(ExportAuditLogRequestSchema, request);
  yield { lines: [chain.open({ time: new Date(), actor, filter, removedRecords })] };
  for await (const events of readEntries(sql, request))
    yield { lines: events.map((event) => chain.add(jsonOf(event))) };
  yield { lines: [chain.close()] };
}

function jsonOf(event: Event): object {
  return { type: event.payload.case ?? "unknown", ...(toJson(EventSchema, event) as JsonObject) };
}
