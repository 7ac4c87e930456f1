import type { Sandbox } from "#domain";
import type { SpanOptions } from "#service";

/** Puts a span into the trace of the sandbox's current operation, if it has one. */
export function operationSpan({ id, operations: [operation] }: Sandbox): SpanOptions {
  return { traceparent: operation?.traceparent, sandboxId: id, operation: operation?.intent?.kind.case };
}
