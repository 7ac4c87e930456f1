import type { Operation } from "#proto/api/v1/operation_pb";
import { findOperation } from "#state";
import { endOf } from "./changes.ts";
import type { Parts } from "./parts.ts";

export function waitForOperation(
  { state, changes }: Parts,
  { id, signal }: { id: string; signal: AbortSignal },
): Promise<Operation> {
  return changes.until(endOf(id), signal, async () => {
    const record = await findOperation(state.sql, id);
    return record?.operation.done ? record.operation : undefined;
  });
}
