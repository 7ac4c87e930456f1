import { create } from "@bufbuild/protobuf";
import { type Command, childCommands, failureOf, initialSandbox, nextAction, type Sandbox, vmmFor } from "#domain";
import { PaddockError } from "#errors";
import { ChildResultSchema } from "#proto/events/v1/sandbox_pb";
import { SandboxState } from "#proto/events/v1/types_pb";
import { createKeyedQueue, describeSpan, inSpan, type Logger } from "#service";
import { busySandboxIds, listOperations, lockSandbox, runCommand, type State, type StateTransaction } from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Leases } from "../fleet/leases.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { operationSpan } from "./operation-span.ts";
import { createPlacer } from "./place.ts";

/** Moves sandboxes' operations on. */
export interface Driver {
  /** Applies what `choose` picks for the sandbox as it is under its lock, then advances it. */
  run(sandboxId: string, actor: string, choose: (sandbox: Sandbox) => Command | undefined): Promise<void>;
  /** Does all that the sandbox's operations need from the control plane, and sends its node the next step. */
  advance(sandboxId: string): Promise<void>;
  /** Advances every sandbox that has an operation, in case a message was lost. */
  advanceBusy(): Promise<void>;
}

export function createDriver(parts: { state: State; dispatcher: Dispatcher; leases: Leases; log: Logger }): Driver {
  const { state, dispatcher, leases, log } = parts;
  const queue = createKeyedQueue();
  const place = createPlacer(leases);

  function run(...[sandboxId, actor, choose]: Parameters<Driver["run"]>): Promise<void> {
    return queue.run(sandboxId, async () => {
      const outcome = await state.transact(actor, async (transaction) => {
        const before = await lockSandbox(transaction.sql, sandboxId);
        if (!before) return undefined;
        describeSpan(operationSpan(before));
        const command = choose(before);
        const sandbox = command ? await runCommand(transaction, before, command) : before;
        const related = isForkChild(before) && !isForkChild(sandbox) ? sandbox.ancestorIds.slice(-1) : [];
        const own = { ...transaction, context: { ...transaction.context, actor: SCHEDULER } };
        return { sandbox: await proceed(own, sandbox, related), related };
      });
      if (!outcome) return;
      for (const id of outcome.related) void advanceOrLog(id);
      await dispatcher.assignStep(outcome.sandbox);
    });
  }

  /** Adds to `related` the other sandboxes that must be advanced after the commit. */
  async function proceed(transaction: StateTransaction, sandbox: Sandbox, related: string[]): Promise<Sandbox> {
    const command = await nextCommand(transaction, sandbox);
    if (!command) return sandbox;
    const after = await runCommand(transaction, sandbox, command);
    if (command.kind === "no-place" && isForkChild(sandbox)) related.push(...sandbox.ancestorIds.slice(-1));
    if (command.kind === "spawn") {
      const { traceparent = "", onBehalfOf } = after.operations[0] ?? {};
      const context = { ...transaction.context, traceparent, onBehalfOf };
      for (const child of childCommands(after, context.nowMs)) {
        await runCommand({ ...transaction, context }, initialSandbox(child.sandboxId, after.tenant), child.command);
        related.push(child.sandboxId);
      }
    }
    return proceed(transaction, after, related);
  }

  async function nextCommand({ sql }: StateTransaction, sandbox: Sandbox): Promise<Command | undefined> {
    const action = nextAction(sandbox);
    const [operation] = sandbox.operations;
    if (!operation) return undefined;
    if (action.kind === "spawn") return { kind: "spawn" };
    if (action.kind === "place") {
      try {
        const need = { ...action.need, tenant: sandbox.tenant, policy: sandbox.policy };
        const node = await inSpan("scheduler.place", operationSpan(sandbox), () => place(sql, need));
        return { kind: "place", nodeId: node.id, vmm: vmmFor(need.source, node) };
      } catch (error) {
        if (error instanceof PaddockError) return { kind: "no-place", failure: failureOf(error) };
        throw error;
      }
    }
    if (action.kind !== "await-children") return undefined;
    const ids = action.children.map(({ operationId }) => operationId);
    const creates = new Map((await listOperations(sql, ids)).map((record) => [record.operation.id, record.operation]));
    if (!ids.every((id) => creates.get(id)?.done)) return undefined;
    const children = action.children.map(({ sandboxId, operationId }) =>
      create(ChildResultSchema, { sandboxId, failure: creates.get(operationId)?.failure }),
    );
    return { kind: "children-settled", operationId: operation.id, children };
  }

  function advance(sandboxId: string): Promise<void> {
    return run(sandboxId, SCHEDULER, () => undefined);
  }

  function advanceOrLog(sandboxId: string): Promise<void> {
    return advance(sandboxId).catch((err: unknown) => log.warn({ err, sandboxId }, "a sandbox was not advanced"));
  }

  return {
    run,
    advance,
    async advanceBusy() {
      for (const id of await busySandboxIds(state.sql)) await advanceOrLog(id);
    },
  };
}

/** Its parent's fork is waiting for it. */
function isForkChild({ state, ancestorIds }: Sandbox): boolean {
  return state === SandboxState.CREATING && ancestorIds.length > 0;
}
