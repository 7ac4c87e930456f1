import { create } from "@bufbuild/protobuf";
import { type DueRequest, dueRequest, type Sandbox } from "#domain";
import { type Intent, IntentSchema } from "#proto/events/v1/operation_pb";
import { inSpan, newId } from "#service";
import { dueSandboxes, type State } from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Leases } from "../fleet/leases.ts";
import type { Driver } from "./driver.ts";

/** Asks for what lifetimes, idle rules and schedules call for. They live in Postgres, so a restart loses none. */
export async function fireTimers(parts: { state: State; driver: Driver; leases: Leases }): Promise<void> {
  const { state, driver, leases } = parts;
  for (const { sandbox, activeMs } of await dueSandboxes(state.sql, new Date())) {
    const dueFor = (current: Sandbox): DueRequest | undefined => {
      // Only a sandbox's node knows of its streams and traffic, so while that is silent it counts as active.
      const known = !current.nodeId || leases.isAnswering(current.nodeId);
      return dueRequest(current, known ? activeMs : Date.now(), Date.now());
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

function intentOf({ kind }: DueRequest, { spec }: Sandbox): Intent {
  const snapshotId = newId("snap");
  if (kind === "suspend" || kind === "stop" || kind === "quarantine")
    return create(IntentSchema, { kind: { case: kind, value: { snapshotId } } });
  if (kind !== "checkpoint") return create(IntentSchema, { kind: { case: kind, value: {} } });
  const { diskOnly, local } = spec?.checkpoints ?? {};
  return create(IntentSchema, { kind: { case: kind, value: { snapshotId, diskOnly, local, scheduled: true } } });
}
