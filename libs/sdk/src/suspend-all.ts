import { PaddockError, toPaddockError } from "#errors";
import type { CallOptions, Connection } from "./connection.ts";

const MAX_TRIES = 3;

export async function suspendAll(connection: Connection, options?: CallOptions): Promise<string[]> {
  const tries = new Map<string, number>();
  for (;;) {
    const { operations } = await connection.accept(connection.rpc.nodes.suspendAwake, {}, { signal: options?.signal });
    if (operations.length === 0) return [...tries.keys()];
    for (const operation of operations) {
      const { sandboxId } = operation;
      const count = (tries.get(sandboxId) ?? 0) + 1;
      tries.set(sandboxId, count);
      // A failure matters only if the sandbox stays awake, and then the next call has it again.
      const failure = await connection.wait(operation, options).then(() => undefined, toPaddockError);
      if (count < MAX_TRIES || (count === MAX_TRIES && !failure)) continue;
      const { code, message } = failure ?? new PaddockError("wrong_state", "something keeps waking it");
      throw new PaddockError(code, `could not suspend ${sandboxId} (${message})`);
    }
  }
}
