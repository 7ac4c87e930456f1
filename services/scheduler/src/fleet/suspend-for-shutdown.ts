import { create } from "@bufbuild/protobuf";
import { isAwake, isDeleting, type Sandbox } from "#domain";
import { IntentSchema } from "#proto/events/v1/operation_pb";
import { newId } from "#service";
import { type State, sandboxesOn } from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Driver } from "../sandboxes/driver.ts";

/** Only a few at a time, so that none spends its deadline in the node's queue. */
const SUSPENDS_AT_ONCE = 4;

/** Asks for the next suspends on a node whose machine is shutting down. Each of its heartbeats calls this. */
export async function suspendForShutdown(parts: { state: State; driver: Driver }, nodeId: string): Promise<void> {
  const sandboxes = await sandboxesOn(parts.state.sql, nodeId);
  const busy = sandboxes.filter((sandbox) => isAwake(sandbox) && sandbox.operations.length > 0).length;
  for (const { id } of sandboxes.filter(needsSuspend).slice(0, Math.max(0, SUSPENDS_AT_ONCE - busy))) {
    const intent = create(IntentSchema, { kind: { case: "suspend", value: { snapshotId: newId("snap") } } });
    // With a cause it is not the tenant's own request, so a full quota cannot hold it up.
    const request = { operationId: newId("op"), intent, cause: "shutdown" };
    await parts.driver.run(id, SCHEDULER, (current) =>
      current.nodeId === nodeId && needsSuspend(current) ? { kind: "request", request } : undefined,
    );
  }
}

/** A quarantine and a delete take the sandbox off its node too. */
function needsSuspend(sandbox: Sandbox): boolean {
  return isAwake(sandbox) && sandbox.operations.length === 0 && !sandbox.quarantine && !isDeleting(sandbox);
}
