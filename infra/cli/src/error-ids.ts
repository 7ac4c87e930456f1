import { hasCode, type PaddockError } from "#errors";

/** Words the ids that the reader of an error needs to carry on. Undefined if the error leaves nothing behind. */
export function describeIds(error: PaddockError): string | undefined {
  const { childIds, operationId, processId, sandboxId, idempotencyKey } = error;
  if (childIds) return `the fork's children remain: ${childIds.join(" ")}`;
  if (!hasCode(error, "unavailable", "deadline_exceeded", "canceled")) return undefined;
  const ids = { sandbox: sandboxId, process: processId, operation: operationId, "idempotency key": idempotencyKey };
  const known = Object.entries(ids).flatMap(([name, id]) => (id ? `${name} ${id}` : []));
  return known.length > 0 ? `this was about ${known.join(", ")}` : undefined;
}
