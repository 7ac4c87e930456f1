import { randomUUID } from "node:crypto";
import { PaddockError, toPaddockError, withIds } from "#errors";
import { type ChangeOptions, createPaddock, type ForkResult, type Paddock } from "#sdk";
import { type ChildFlags, childOptions } from "../flags.ts";
import { interruptible } from "../interrupts.ts";
import { isJson, note, print, printError } from "../print.ts";

export interface ForkFlags extends ChildFlags, ChangeOptions {
  count?: number;
  timeout?: number;
}

/** A fork goes on once it is accepted. So an interrupted one is waited for, and then its children are deleted. */
export async function fork(id: string, flags: ForkFlags): Promise<void> {
  const { count, timeout: timeoutMs } = flags;
  const idempotencyKey = flags.idempotencyKey ?? randomUUID();
  const paddock = createPaddock();
  const result = await interruptible(async (signal) => {
    signal.addEventListener("abort", () => {
      const repeat = `the same command with --idempotency-key ${idempotencyKey} gives its children`;
      note(`paddock: waiting for the fork to end. If you interrupt again, ${repeat}`);
    });
    const forked = await paddock.sandbox(id).fork({ ...childOptions(flags), count, timeoutMs, idempotencyKey });
    if (!signal.aborted) return forked;
    const childIds = forked.sandboxes.map((child) => child.id);
    // The user's own key promises the same children to a repeat.
    const left = flags.idempotencyKey ? childIds : await deleteEach(paddock, childIds);
    const interrupted = toPaddockError(signal.reason);
    if (left.length > 0) throw withIds(interrupted, { childIds: left });
    throw new PaddockError("canceled", `${interrupted.message}; the children were deleted`);
  });
  await printChildren(result);
}

/** Gives the ids that it could not delete. */
async function deleteEach(paddock: Paddock, ids: string[]): Promise<string[]> {
  const outcomes = await Promise.allSettled(ids.map((id) => paddock.sandbox(id)[Symbol.asyncDispose]()));
  return ids.filter((_, index) => outcomes[index]?.status === "rejected");
}

async function printChildren({ sandboxes, failures }: ForkResult): Promise<void> {
  const childIds = sandboxes.map((child) => child.id);
  const described = Promise.all(isJson() ? sandboxes.map((child) => child.info()) : []);
  await print(
    {
      sandboxes: await described.catch((error) => Promise.reject(withIds(toPaddockError(error), { childIds }))),
      failures: failures.map(({ id, error }) => ({ id, code: error.code, message: error.message })),
    },
    childIds,
  );
  for (const { id, error } of failures) printError(new PaddockError(error.code, `child ${id}: ${error.message}`));
  if (failures.length > 0) process.exitCode = 1;
}
