import { create } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { PaddockError } from "#errors";
import { type BuildLogEntry, BuildLogEntrySchema, BuildLogKind } from "#proto/api/v1/template_pb";
import { type BuilderApi, persist } from "./builder-api.ts";

export interface BuildLog {
  add(kind: BuildLogKind, text: string): void;
  /** Aborts when the API says that the build has ended. */
  ended: AbortSignal;
  /** Sends what is left. */
  close(signal: AbortSignal): Promise<void>;
}

export const MAX_LINE_CHARACTERS = 2000;
const MAX_OUTPUT_LINES = 50_000;
const MAX_OUTPUT_CHARACTERS = 8_000_000;
const BATCH = 500;
const TICK_MS = 100;
const TICKS_BETWEEN_HEARTBEATS = 10;

/** Sends entries in batches. With none, it reports that the builder is alive. */
export function openBuildLog(api: BuilderApi, buildId: string): BuildLog {
  const ended = new AbortController();
  const waiting: BuildLogEntry[] = [];
  const output = { lines: 0, characters: 0, cut: false };
  let logOffset = 0;
  let ticks = 0;
  let sending: Promise<void> | undefined;

  async function send(signal: AbortSignal): Promise<void> {
    do {
      const log = waiting.slice(0, BATCH);
      await persist(api.reportBuild, { buildId, logOffset, log }, signal);
      logOffset += waiting.splice(0, log.length).length;
    } while (waiting.length > 0);
  }

  const timer = setInterval(() => {
    if (sending || (waiting.length === 0 && ++ticks % TICKS_BETWEEN_HEARTBEATS !== 0)) return;
    sending = send(ended.signal).then(
      () => (sending = undefined),
      (error: unknown) => ended.abort(error),
    );
  }, TICK_MS);

  function add(kind: BuildLogKind, whole: string): void {
    const text = whole.slice(0, MAX_LINE_CHARACTERS);
    if (kind === BuildLogKind.OUTPUT) {
      if (output.cut) return;
      output.characters += text.length;
      output.cut = ++output.lines > MAX_OUTPUT_LINES || output.characters > MAX_OUTPUT_CHARACTERS;
    }
    const entry =
      kind === BuildLogKind.OUTPUT && output.cut
        ? { kind: BuildLogKind.NOTE, text: "The log is full, and the rest of the steps' output is left out." }
        : { kind, text };
    waiting.push(create(BuildLogEntrySchema, { time: timestampNow(), ...entry }));
  }

  return {
    add,
    ended: ended.signal,
    async close(signal) {
      clearInterval(timer);
      ended.abort(new PaddockError("canceled", "the build has ended"));
      await sending;
      await send(signal);
    },
  };
}
