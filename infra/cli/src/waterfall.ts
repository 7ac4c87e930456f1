import type { Trace, TraceSpan } from "#sdk";
import { printable } from "./print.ts";

const MIN_BAR_COLUMNS = 10;
const MAX_BAR_COLUMNS = 80;
const MAX_INDENT = 8;

/** A line for each span, which fits into `columns` if the names do. */
export function drawWaterfall({ operation, spans, truncated }: Trace, columns: number): string[] {
  const { id, kind, sandboxId, traceId, durationMs, errorCode } = operation;
  const ending = errorCode ? `failed with ${errorCode} after` : "took";
  const outcome = durationMs === null ? "is not done" : `${ending} ${formatMs(durationMs)}`;
  const title = [`${kind}${sandboxId ? ` of ${sandboxId}` : ""} ${outcome}`, `operation ${id}, trace ${traceId}`, ""];
  if (spans.length === 0)
    return [...title, "No spans: not stored yet, replaced by newer ones, or lost in a crash of Postgres."];

  const depths = new Map<string | null, number>();
  const labelled = spans.map((span) => {
    const depth = (depths.get(span.parentId) ?? -1) + 1;
    depths.set(span.id, depth);
    const name = " ".repeat(Math.min(depth, MAX_INDENT)) + span.name + (span.errorCode ? ` (${span.errorCode})` : "");
    const time = span.durationMs === null ? "..." : formatMs(span.durationMs);
    return [name, span.nodeId ?? span.service, formatMs(span.startMs), time].map(printable);
  });
  const rows = [["SPAN", "WHERE", "START", "TIME"], ...labelled];
  const widthOf = (column: number): number => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = [0, 1, 2, 3].map(widthOf);
  const texts = rows.map((row) =>
    row.map((cell, column) => cell[column < 2 ? "padEnd" : "padStart"](widths[column] ?? 0)).join("  "),
  );
  const room = Math.max(MIN_BAR_COLUMNS, Math.min(MAX_BAR_COLUMNS, columns - (texts[0]?.length ?? 0) - 2));
  const totalMs = Math.max(1, ...spans.map((span) => span.startMs + (span.durationMs ?? 0)));
  const bars = ["", ...spans.map((span) => drawBar(span, totalMs, room))];
  const lines = texts.map((text, index) => `${text}  ${bars[index]}`.trimEnd());
  return [...title, ...lines, ...(truncated ? ["", "It has more spans than are shown."] : [])];
}

function drawBar({ startMs, durationMs }: TraceSpan, totalMs: number, room: number): string {
  const from = Math.min(room - 1, Math.floor((startMs / totalMs) * room));
  if (durationMs === null) return " ".repeat(from) + "░".repeat(room - from);
  const length = Math.min(room - from, Math.round((durationMs / totalMs) * room));
  return " ".repeat(from) + (length > 0 ? "█".repeat(length) : "▏");
}

function formatMs(ms: number): string {
  return ms < 9999.5 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}
