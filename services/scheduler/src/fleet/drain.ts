import { create } from "@bufbuild/protobuf";
import {
  awaitsSalvage,
  DEFAULT_SIZE,
  errorOf,
  failureOf,
  hasEmptyingStalled,
  isDeleting,
  msOf,
  type Sandbox,
  timeMsOf,
} from "#domain";
import { PaddockError } from "#errors";
import { IntentSchema } from "#proto/events/v1/operation_pb";
import { type Failure, SnapshotRefSchema } from "#proto/events/v1/types_pb";
import { inSpan, newId } from "#service";
import { finishOperation, listNodeStates, movesOf, nodeStream, openOperations, type State, sandboxesOn } from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Driver } from "../sandboxes/driver.ts";
import { checkRoom } from "../sandboxes/place.ts";
import type { Leases } from "./leases.ts";

interface Parts {
  state: State;
  driver: Driver;
  leases: Leases;
}

const MOVES_AT_ONCE = 4;

/** Starts the next moves of each drain, and finishes the drains that are done or cannot go on. */
export async function advanceDrains(parts: Parts): Promise<void> {
  const { state } = parts;
  for (const node of (await listNodeStates(state.sql)).filter(({ draining }) => draining)) {
    const stream = nodeStream(node.id);
    // A second drain of the node waits for the first, and then finds nothing to do.
    const [drain] = await openOperations(state.sql, stream);
    if (!drain) continue;
    const operationId = drain.operation.id;
    const finish = (failure?: Failure): Promise<void> =>
      inSpan("scheduler.drain", { traceparent: drain.traceparent }, () =>
        state.transact(SCHEDULER, (transaction) => finishOperation(transaction, drain, failure)),
      );
    try {
      if (node.lost) throw new PaddockError("node_lost", `${node.id} does not answer, so nothing can move from it`);
      const startMs = timeMsOf(drain.operation.createTime);
      if (await moveSome(parts, node.id, { operationId, traceparent: drain.traceparent, startMs })) await finish();
    } catch (error) {
      if (!(error instanceof PaddockError)) throw error;
      await finish(failureOf(error));
    }
  }
}

/** Returns whether the node is empty. */
async function moveSome(
  parts: Parts,
  nodeId: string,
  drain: { operationId: string; traceparent: string; startMs: number },
): Promise<boolean> {
  const { state, leases } = parts;
  const sandboxes = await sandboxesOn(state.sql, nodeId);
  const moves = await movesOf(state.sql, drain.operationId);
  const failed = moves.find(({ failure }) => failure && !["canceled", "sandbox_gone"].includes(failure.code));
  if (failed?.failure) {
    const { code, message } = errorOf(failed.failure);
    throw new PaddockError(code, `sandbox ${failed.sandboxId} did not move: ${message}`);
  }
  const moving = moves.filter(({ done }) => !done).length;
  const waiting = sandboxes.filter(({ id }) => !moves.some(({ sandboxId }) => sandboxId === id));
  for (const sandbox of waiting.slice(0, MOVES_AT_ONCE - moving)) {
    await inSpan("scheduler.move", drain, () => requestMove(parts, sandbox, drain.operationId));
  }
  if (sandboxes.length > 0 || moving > 0) return false;
  // The node has only its local checkpoints left to upload. What it last said of them counts only while it answers.
  const heartbeat = leases.isAnswering(nodeId) ? leases.lastHeartbeat(nodeId) : undefined;
  if (heartbeat?.unstoredSnapshots === 0) return true;
  if (!heartbeat && !leases.hasExpired(nodeId)) return false;
  const lastMs = Math.max(drain.startMs, ...moves.map(({ finishTime }) => timeMsOf(finishTime)));
  if (!hasEmptyingStalled(Date.now() - lastMs, heartbeat?.sinceUpload && msOf(heartbeat.sinceUpload))) return false;
  throw new PaddockError("store_unavailable", `${nodeId} has snapshots that it could not upload; see \`paddock logs\``);
}

async function requestMove({ state, driver, leases }: Parts, sandbox: Sandbox, drainId: string): Promise<void> {
  const { id, tenant, nodeId, spec, vmm, policy } = sandbox;
  // Nothing is frozen unless there is somewhere for it to go. A failed sandbox's disk goes only to the store.
  const source = create(SnapshotRefSchema, { hasMemory: true, compatibility: vmm?.compatibility, host: vmm?.host });
  const need = { tenant, policy, size: spec?.size ?? DEFAULT_SIZE, source, notNodeId: nodeId };
  if (!awaitsSalvage(sandbox)) await checkRoom(state.sql, need, leases);
  const value = { snapshotId: newId("snap"), fromNodeId: nodeId };
  const intent = create(IntentSchema, { kind: { case: "move", value } });
  const request = { operationId: `${drainId}-${id}`, intent, cause: "drain" };
  // A quarantine takes the sandbox off its node too.
  await driver.run(id, SCHEDULER, (current) =>
    isDeleting(current) || current.quarantine ? undefined : { kind: "request", request },
  );
}
