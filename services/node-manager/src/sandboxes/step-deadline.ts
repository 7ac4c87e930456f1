import { stepDeadlineMs, transferredSnapshotId } from "#domain";
import { PaddockError } from "#errors";
import type { Step } from "#proto/node/v1/control_pb";
import type { NodeStorage } from "../storage/index.ts";

/** Aborts a step at its deadline, which moves with the progress of its transfer. Returns what ends the watch. */
export function abortAtDeadline(storage: NodeStorage, step: Step, controller: AbortController): () => void {
  let progressMs: number | undefined;
  let timer: NodeJS.Timeout | undefined;
  function check(): void {
    const leftMs = stepDeadlineMs(step, progressMs) - Date.now();
    if (leftMs > 0) timer = setTimeout(check, leftMs);
    else controller.abort(new PaddockError("deadline_exceeded", "the operation ran out of time"));
  }
  function onProgress(): void {
    progressMs = Date.now();
  }
  const snapshotId = step.progressTimeout && transferredSnapshotId(step);
  const unwatch = snapshotId ? storage.watchTransfer(snapshotId, onProgress) : undefined;
  check();
  return () => {
    clearTimeout(timer);
    unwatch?.();
  };
}
