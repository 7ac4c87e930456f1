import { type JsonObject, toJson } from "@bufbuild/protobuf";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { type ExportAuditLogRequest, ExportAuditLogRequestSchema } from "#proto/api/v1/audit_log_pb";
import { type Event, EventSchema } from "#proto/events/v1/event_pb";
import { createChainWriter } from "./chain-writer.ts";
import { findRemovals, type InTurn, readEntries } from "./entries.ts";
import type { SigningKey } from "./signing-key.ts";

/** The first line says what was asked for, so that a narrow export cannot pass for a wide one. */
export async function* exportLines(call: {
  inTurn: InTurn;
  key: SigningKey;
  request: ExportAuditLogRequest;
  actor: string;
}): AsyncIterable<{ lines: string[] }> {
  const { inTurn, key, request, actor } = call;
  const chain = createChainWriter(key);
  const since = request.startTime ? timestampDate(request.startTime) : new Date(0);
  const removedRecords = await inTurn((sql) => findRemovals(sql, since));
  const filter = toJson(ExportAuditLogRequestSchema, request);
  yield { lines: [chain.open({ time: new Date(), actor, filter, removedRecords })] };
  for await (const events of readEntries(inTurn, request))
    yield { lines: events.map((event) => chain.add(jsonOf(event))) };
  yield { lines: [chain.close()] };
}

function jsonOf(event: Event): object {
  return { type: event.payload.case ?? "unknown", ...(toJson(EventSchema, event) as JsonObject) };
}
