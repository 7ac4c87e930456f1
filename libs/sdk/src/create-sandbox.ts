import { addAbortListener } from "node:events";
import type { Connection } from "./connection.ts";
import { Sandbox } from "./sandbox.ts";
import { type CreateOptions, createRequest } from "./sandbox-options.ts";
import { abortError } from "./translate-error.ts";

const CLEAN_UP_MS = 5000;

/** After an abort nobody has the sandbox's id, so it is deleted, unless the caller's own key can find it again. */
export async function createSandbox(connection: Connection, options: CreateOptions): Promise<Sandbox> {
  const { signal, idempotencyKey } = options;
  const { createSandbox, deleteSandbox } = connection.rpc.sandboxes;
  if (signal?.aborted) throw abortError(signal);

  // The request outlives the abort a little, since only its answer names the sandbox.
  const grace = new AbortController();
  const listener = signal && addAbortListener(signal, () => setTimeout(() => grace.abort(), CLEAN_UP_MS).unref());
  let sandboxId: string | undefined;
  try {
    const request = createRequest(options);
    const { operation } = await connection.accept(createSandbox, request, { idempotencyKey, signal: grace.signal });
    sandboxId = operation?.sandboxId;
    const done = await connection.wait(operation, options);
    signal?.throwIfAborted();
    return new Sandbox(connection, done.sandboxId);
  } catch (error) {
    if (!signal?.aborted) throw error;
    if (sandboxId && !idempotencyKey) await connection.accept(deleteSandbox, { sandboxId }, grace).catch(() => {});
    throw abortError(signal);
  } finally {
    listener?.[Symbol.dispose]();
  }
}
