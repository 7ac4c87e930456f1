import { PaddockError } from "#errors";
import { SandboxState } from "#proto/events/v1/types_pb";
import type { SandboxRecord } from "#proto/state/v1/sandbox_pb";

export type Sandbox = SandboxRecord;

export function sandboxStream(id: string): string {
  return `sandbox/${id}`;
}

/** As users read it: "running". */
export function stateName(state: SandboxState): string {
  return SandboxState[state].toLowerCase();
}

export function isAwake({ state }: Sandbox): boolean {
  return state === SandboxState.RUNNING || state === SandboxState.PAUSED;
}

export function isDeleting(sandbox: Sandbox): boolean {
  return sandbox.state === SandboxState.DELETED || sandbox.operations[0]?.intent?.kind.case === "delete";
}

/** Says why a deleted, failed or lost sandbox can do no work. */
export function goneError(sandbox: Sandbox): PaddockError {
  const { id, state, failure, nodeId } = sandbox;
  const reason = failure ? `: ${failure.message}` : "";
  if (isDeleting(sandbox)) return new PaddockError("sandbox_gone", `sandbox ${id} was deleted${reason}`);
  if (state === SandboxState.FAILED) return new PaddockError("sandbox_gone", `sandbox ${id} has failed${reason}`);
  return new PaddockError(
    "sandbox_gone",
    `sandbox ${id} is lost, because ${nodeId || "its node"} does not answer; wait for the node, or wake it with force`,
  );
}

export function quarantinedError({ id, quarantine }: Sandbox): PaddockError {
  const who = quarantine?.byOperator ? "an operator" : "an admin";
  return new PaddockError("quarantined", `sandbox ${id} is quarantined; ${who} ends that with \`paddock release\``);
}

/** The snapshots that must not be collected for this sandbox's sake, those not made yet included. */
export function heldSnapshots(sandbox: Sandbox): string[] {
  if (sandbox.state === SandboxState.DELETED) return [];
  const ofOperations = sandbox.operations.map(({ intent }) => {
    const value = intent?.kind.value;
    if (value && "snapshotId" in value) return value.snapshotId;
    return value && "source" in value ? value.source?.id : undefined;
  });
  const ids = [sandbox.template?.digest, sandbox.restorePoint?.id, sandbox.baseSnapshotId, ...ofOperations];
  return [...new Set(ids.filter((id): id is string => Boolean(id)))];
}
