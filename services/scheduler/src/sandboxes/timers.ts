import { create } from "@bufbuild/protobuf";
import { awaitsSalvage, type DueRequest, dueRequest, type Sandbox } from "#domain";
import { type Intent, IntentSchema } from "#proto/events/v1/operation_pb";
import { inSpan, newId } from "#service";
import { dueSandboxes, type State } from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Leases } from "../fleet/leases.ts";
import type { Driver } from "./driver.ts";

/** Asks for what lifetimes, idle rules, schedules and recovery call for. They live in Postgres, so a restart loses none. */
export async function fireTimers(parts: { state: State; driver: Driver; leases: Leases }): Promise<void> {
  const { state, driver, leases } = parts;
  for (const { sandbox, activeMs } of await dueSandboxes(state.sql, new Date())) {
    const dueFor = (current: Sandbox): DueRequest | undefined => {
      const due = dueRequest(current, mayBeActive(current, leases) ? Date.now() : activeMs, Date.now());
      return due?.cause === "recovery" && !mayRecover(current, leases) ? undefined : due;
    };
    if (!dueFor(sandbox)) continue;
    await inSpan("scheduler.timer", { traceparent: "" }, () =>
      driver.run(sandbox.id, SCHEDULER, (current) => {
        const due = dueFor(current);
        if (!due) return undefined;
        return {
          kind: "request",
          request: { operationId: newId("op"), intent: intentOf(due, current), cause: due.cause },
        };
      }),
    );
  }
}

/** Only a sandbox's node knows of its streams and traffic. It may be silent, or Postgres may not have its word yet. */
function mayBeActive({ id, nodeId }: Sandbox, leases: Leases): boolean {
  if (!nodeId) return false;
  if (!leases.isAnswering(nodeId)) return true;
  return leases.lastHeartbeat(nodeId)?.sandboxes.some(({ sandboxId, active }) => active && sandboxId === id) ?? false;
}

/** A VM that may still be there is given up only when its node alone is silent. */
function mayRecover(sandbox: Sandbox, leases: Leases): boolean {
  const { nodeId } = sandbox;
  return !nodeId || awaitsSalvage(sandbox) || (leases.hasExpired(nodeId) && leases.hasWitness());
}

function intentOf({ kind }: DueRequest, { spec }: Sandbox): Intent {
  const snapshotId = newId("snap");
  if (kind === "suspend" || kind === "stop" || kind === "quarantine")
    return create(IntentSchema, { kind: { case: kind, value: { snapshotId } } });
  if (kind === "wake") return create(IntentSchema, { kind: { case: kind, value: { force: true } } });
  if (kind !== "checkpoint") return create(IntentSchema, { kind: { case: kind, value: {} } });
  const { diskOnly, local } = spec?.checkpoints ?? {};
  return create(IntentSchema, { kind: { case: kind, value: { snapshotId, diskOnly, local, scheduled: true } } });
}
