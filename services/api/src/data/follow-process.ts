import type { StartProcessOptions } from "#guest-client";
import type { ProcessEvent } from "#proto/api/v1/process_pb";
import type { GuestSession } from "./guest-session.ts";

/** A process's events, each once, however often the connection to the guest breaks on the way. */
export async function* followProcess(
  session: GuestSession,
  target: { id: string; start?: StartProcessOptions; stdoutOffset?: bigint; stderrOffset?: bigint },
): AsyncIterable<ProcessEvent> {
  const { id, start } = target;
  const next = { stdout: target.stdoutOffset ?? 0n, stderr: target.stderrOffset ?? 0n };
  let started = false;
  const events = session.stream((guest, signal) =>
    start && !started
      ? guest.startProcess(start, signal)
      : guest.attachProcess({ id, stdoutOffset: next.stdout, stderrOffset: next.stderr }, signal),
  );
  for await (const event of events) {
    const { kind } = event;
    if (kind.case === "started" && started) continue;
    started = true;
    if (kind.case === "stdout" || kind.case === "stderr") {
      next[kind.case] = kind.value.offset + BigInt(kind.value.data.length);
    }
    yield event;
    if (kind.case === "exited" || start?.detached) return;
  }
}
