import pLimit from "p-limit";
import type { Payload } from "#domain";
import { inSpan } from "#service";
import {
  finishOperation,
  listOperations,
  type OperationRecord,
  openOperationsOfKind,
  placedSandboxIds,
  type State,
} from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Driver } from "../sandboxes/driver.ts";

const AT_ONCE = 4;
const PAYLOADS: Payload[] = [
  { case: "operationAccepted", value: { kind: "apply-ceiling", cause: "ceiling" } },
  { case: "ceilingChanged", value: {} },
];

/**
 * Returns what takes new ceilings to the sandboxes that are on nodes, and finishes their operations. A sandbox that
 * is placed after the list is read needs nothing: its first command has the ceiling that is committed by then.
 */
export function createCeilingSpreader({ state, driver }: { state: State; driver: Driver }): () => Promise<void> {
  /** For each change of a ceiling, the sandboxes' operations that it waits for. */
  const awaited = new Map<string, string[]>();

  async function spread({ operation, tenant }: OperationRecord): Promise<string[]> {
    const idFor = (sandboxId: string): string => `${operation.id}-${sandboxId}`;
    const sandboxIds = await placedSandboxIds(state.sql, tenant);
    const ids = sandboxIds.map(idFor);
    const begun = new Set((await listOperations(state.sql, ids)).map((record) => record.operation.sandboxId));
    const limit = pLimit(AT_ONCE);
    const begin = (id: string): Promise<unknown> =>
      driver.run(id, SCHEDULER, () => ({ kind: "record", payloads: PAYLOADS, operationId: idFor(id) }));
    await Promise.all(sandboxIds.filter((id) => !begun.has(id)).map((id) => limit(begin, id)));
    return ids;
  }

  async function advance(change: OperationRecord): Promise<void> {
    const { operation } = change;
    const ids = awaited.get(operation.id) ?? (await spread(change));
    awaited.set(operation.id, ids);
    const parts = (await listOperations(state.sql, ids)).map((record) => record.operation);
    if (!parts.every(({ done }) => done)) return;
    const failure = parts.find((part) => part.failure)?.failure;
    await state.transact(SCHEDULER, (transaction) => finishOperation(transaction, change, failure));
    awaited.delete(operation.id);
  }

  return async () => {
    for (const change of await openOperationsOfKind(state.sql, "set-ceiling")) {
      await inSpan("scheduler.ceiling", { traceparent: change.traceparent }, () => advance(change));
    }
  };
}
