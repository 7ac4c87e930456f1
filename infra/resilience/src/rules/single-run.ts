import { isAwake } from "#domain";
import { SandboxState } from "#proto/events/v1/types_pb";
import type { Evidence, Run } from "./evidence.ts";
import type { Story } from "./story.ts";

/**
 * Once a VM of a later epoch has run, none of an earlier one does. A client that wakes a lost sandbox with force
 * waives that for the epoch that was lost, but only until its node is back, and never if it recovers automatically.
 */
export function* doubleRuns({ runs, vms }: Evidence, { moments }: Story): Iterable<string> {
  const waived = new Set<string>();
  for (const { event, before } of moments) {
    const kind = before.operations[0]?.intent?.kind;
    const isForced = kind?.case === "wake" && kind.value.force && !before.spec?.autoRecover;
    if (event.payload.case === "sandboxReleased" && isForced && before.state === SandboxState.LOST) {
      waived.add(`${before.id}/${before.epoch}`);
    }
  }
  const bySandbox = new Map<string, Run[]>();
  for (const run of runs) bySandbox.set(run.sandboxId, [...(bySandbox.get(run.sandboxId) ?? []), run]);
  for (const old of runs) {
    const { sandboxId, epoch, nodeId, toMs } = old;
    const next = bySandbox.get(sandboxId)?.find((run) => run.epoch > epoch && run.fromMs < toMs);
    if (!next || waived.has(`${sandboxId}/${epoch}`)) continue;
    yield `${sandboxId} ran on ${nodeId} at epoch ${epoch}, ${Math.ceil(toMs - next.fromMs)} ms after it began on ${next.nodeId} at epoch ${next.epoch}`;
  }
  for (const vm of vms) {
    const other = vms.find(({ sandboxId }) => sandboxId === vm.sandboxId);
    if (other !== vm) yield `${vm.sandboxId} still has two VMs, on ${other?.nodeId} and ${vm.nodeId}`;
  }
}

/** With every node back, the log says of each sandbox what its node holds. */
export function* disagreements({ vms }: Evidence, { sandboxes }: Story): Iterable<string> {
  for (const sandbox of sandboxes.values()) {
    const { id, state, nodeId, epoch } = sandbox;
    if (state === SandboxState.LOST && nodeId) yield `${id} is still lost, though ${nodeId} is back`;
    if (!isAwake(sandbox)) continue;
    const vm = vms.find((each) => each.sandboxId === id && each.nodeId === nodeId && each.epoch === epoch);
    const said = state === SandboxState.PAUSED ? "paused" : "running";
    if (!vm) yield `${id} is ${said} in the log, and has no VM on ${nodeId}`;
    else if (vm.paused !== (said === "paused")) yield `${id} is ${said} in the log, and its VM is not`;
  }
}
