import { create, equals } from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { type Bus, ensureNodeConsumer, ensureStreams } from "#bus";
import {
  type CapacityRules,
  isAwake,
  orphanTombstone,
  type Payload,
  type Sandbox,
  takesTenant,
  tombstone,
} from "#domain";
import { NodeDescriptionSchema, SandboxState } from "#proto/events/v1/types_pb";
import { type Heartbeat, type Heartbeat_Held, type LeaseGrant, LeaseGrantSchema } from "#proto/node/v1/control_pb";
import { Placement } from "#proto/state/v1/sandbox_pb";
import { createKeyedQueue, type Logger } from "#service";
import {
  findNode,
  findSandbox,
  isRestorePending,
  listNodeStates,
  listNodes,
  listPools,
  nodeStream,
  readNodeSeen,
  type State,
  sandboxesOn,
  touchSandboxes,
} from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Dispatcher } from "../sandboxes/dispatcher.ts";
import type { Driver } from "../sandboxes/driver.ts";
import type { Confirmed, Leases } from "./leases.ts";
import { createStatusWriter } from "./status-writer.ts";
import { suspendForShutdown } from "./suspend-for-shutdown.ts";

/** Keeps the log and the nodes in agreement. */
export interface Fleet {
  /** Renews the node's lease, and answers even if Postgres does not. */
  hear(nodeId: string, heartbeat: Heartbeat): Promise<LeaseGrant>;
  /** A round trip shows that a silence is the node's, and not the bus's or this process's. */
  probeBus(): Promise<void>;
  expireLeases(): Promise<void>;
  sendPlans(): Promise<void>;
}

/** How often a node's list is compared with the log's while its connection holds. */
const COMPARE_MS = 15_000;
/** How long the answer to a heartbeat waits for Postgres. */
const RECORD_MS = 500;
/** A node's regular heartbeat, and one that it sent for a sandbox that waits to start. */
const MAX_RECORDING = 2;

export function createFleet(parts: {
  state: State;
  bus: Bus;
  dispatcher: Dispatcher;
  driver: Driver;
  leases: Leases;
  rules: CapacityRules;
  log: Logger;
}): Fleet {
  const { state, bus, dispatcher, driver, leases, rules, log } = parts;
  const queue = createKeyedQueue();
  const synced = new Map<string, { connectionId: string; atMs: number }>();
  const recording = new Map<string, number>();
  const { writeSeen, writeStatus } = createStatusWriter(state, rules);

  /** NATS can lose a stream or a consumer with no connection breaking. */
  async function ensureQueues(nodeId: string): Promise<void> {
    await ensureStreams(bus.manager);
    await ensureNodeConsumer(bus.manager, nodeId);
  }

  async function admit(nodeId: string, { description }: Heartbeat): Promise<void> {
    await ensureQueues(nodeId);
    await state.transact(nodeStream(nodeId), async (transaction) => {
      const node = await findNode(transaction.sql, nodeId);
      const known = node && description && equals(NodeDescriptionSchema, node.description, description);
      const payloads: Payload[] = known ? [] : [{ case: "nodeJoined", value: { description } }];
      if (node?.lost) payloads.push({ case: "nodeReturned", value: {} });
      await transaction.record({ stream: nodeStream(nodeId) }, ...payloads);
    });
    await sendPlans(nodeId);
  }

  /** The one repair loop: a node is told of each sandbox that it should hold, and of each that it should not. */
  async function sync(nodeId: string, heartbeat: Heartbeat, whole: boolean): Promise<void> {
    const held = new Map([...heartbeat.sandboxes, ...heartbeat.keptDisks].map((one) => [one.sandboxId, one]));
    const withoutVm = new Set(heartbeat.keptDisks.map(({ sandboxId }) => sandboxId));
    for (const sandbox of await sandboxesOn(state.sql, nodeId)) {
      const agrees = held.get(sandbox.id)?.epoch === sandbox.epoch;
      if (agrees) held.delete(sandbox.id);
      const missedExit = withoutVm.has(sandbox.id) && isAwake(sandbox);
      if (whole || !agrees || missedExit || sandbox.state === SandboxState.LOST) await dispatcher.assign(sandbox);
    }
    for (const { sandboxId, epoch, generation } of held.values()) {
      const sandbox = await findSandbox(state.sql, sandboxId);
      let value = sandbox && tombstone(sandbox, epoch);
      const predatesRestore = generation > 0 && generation < state.log.generation;
      if (!value && predatesRestore && !(await isRestorePending(state.sql))) value = orphanTombstone(sandboxId);
      if (value) await dispatcher.send(nodeId, { case: "assignment", value });
    }
  }

  async function sendPlans(onlyId?: string): Promise<void> {
    const revision = BigInt(await state.log.order());
    const pools = await listPools(state.sql);
    for (const { id, capacity, draining, failedChecks, labels = {} } of await listNodes(state.sql, onlyId)) {
      const own = pools.filter(({ nodeLabels }) => !nodeLabels || takesTenant(labels, nodeLabels));
      await dispatcher.send(id, {
        case: "plan",
        value: { revision, capacity, draining, pools: failedChecks.length > 0 ? [] : own },
      });
    }
  }

  async function lose(nodeId: string, recorded: boolean): Promise<void> {
    if (!leases.hasExpired(nodeId)) return;
    synced.delete(nodeId);
    const stream = nodeStream(nodeId);
    if (!recorded) await state.transact(SCHEDULER, ({ record }) => record({ stream }, { case: "nodeLost", value: {} }));
    const seen = await readNodeSeen(state.sql, nodeId);
    const lost = { kind: "node-lost" as const, nodeId, lastSeenTime: seen && timestampFromDate(seen) };
    for (const { id, state: sandboxState, operations } of await sandboxesOn(state.sql, nodeId)) {
      if (sandboxState === SandboxState.LOST && operations.length === 0) continue;
      // Asked again under the sandbox's lock, which `confirm` takes too: one of the two sees what the other did.
      await driver.run(id, SCHEDULER, () => (leases.hasExpired(nodeId) ? lost : undefined));
    }
  }

  /** Whether the log still has the sandbox there. If so, it cannot be lost before the node's lease runs out. */
  async function confirm(nodeId: string, held: Heartbeat_Held, confirmed: Confirmed): Promise<boolean> {
    const { sandboxId, epoch, paused } = held;
    const known = confirmed.get(sandboxId);
    if (known?.epoch === epoch && known.settled) return true;
    let seen: Sandbox | undefined;
    await driver.run(sandboxId, nodeStream(nodeId), (sandbox) => {
      seen = sandbox;
      return { kind: "node-found", nodeId, epoch, paused };
    });
    if (seen?.nodeId !== nodeId || seen.epoch !== epoch) {
      confirmed.delete(sandboxId);
      return false;
    }
    confirmed.set(sandboxId, { epoch, settled: seen.placement !== Placement.STARTING });
    return true;
  }

  async function record(nodeId: string, heartbeat: Heartbeat, confirmed: Confirmed): Promise<void> {
    const { connectionId, sandboxes } = heartbeat;
    const activeIds = sandboxes.filter(({ active }) => active).map(({ sandboxId }) => sandboxId);
    await writeSeen(nodeId, Date.now());
    await touchSandboxes(state.sql, activeIds, new Date());
    await writeStatus(nodeId, heartbeat);
    const last = synced.get(nodeId);
    const isNew = last?.connectionId !== connectionId;
    if (isNew) await admit(nodeId, heartbeat);
    if (heartbeat.shuttingDown) await suspendForShutdown({ state, driver }, nodeId);

    const heldIds = new Set(sandboxes.map(({ sandboxId }) => sandboxId));
    for (const id of confirmed.keys()) if (!heldIds.has(id)) confirmed.delete(id);
    let refused = false;
    for (const held of sandboxes) {
      if (held.needsGrant && !(await confirm(nodeId, held, confirmed))) refused = true;
    }

    if (last && !isNew && !refused && performance.now() - last.atMs < COMPARE_MS) return;
    if (!isNew) await ensureQueues(nodeId);
    await sync(nodeId, heartbeat, isNew);
    synced.set(nodeId, { connectionId, atMs: performance.now() });
  }

  /** Says whether it was done in time. Heartbeats do not pile up behind a Postgres that hangs. */
  function recordSoon(nodeId: string, heartbeat: Heartbeat, confirmed: Confirmed): Promise<boolean> {
    const count = (change: number): unknown => recording.set(nodeId, (recording.get(nodeId) ?? 0) + change);
    if (recording.get(nodeId) === MAX_RECORDING) return Promise.resolve(false);
    count(1);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, RECORD_MS, false);
      void queue
        .run(nodeId, () => record(nodeId, heartbeat, confirmed))
        .then(() => resolve(true))
        .catch((err: unknown) => log.warn({ err, nodeId }, "a heartbeat was not recorded"))
        .finally(() => {
          count(-1);
          clearTimeout(timer);
          resolve(false);
        });
    });
  }

  return {
    sendPlans: () => sendPlans(),

    async hear(nodeId, heartbeat) {
      const confirmed = leases.renew(nodeId, heartbeat);
      const recorded = await recordSoon(nodeId, heartbeat, confirmed);
      const sandboxIds = heartbeat.sandboxes
        .filter(({ sandboxId, epoch }) => confirmed.get(sandboxId)?.epoch === epoch)
        .map(({ sandboxId }) => sandboxId);
      const settledIds = sandboxIds.filter((id) => confirmed.get(id)?.settled);
      return create(LeaseGrantSchema, { durationMs: leases.grantMs(), sandboxIds, settledIds, recorded });
    },

    async probeBus() {
      await bus.manager.getAccountInfo();
      leases.hearBus();
    },

    async expireLeases() {
      for (const { id, lost, occupied } of await listNodeStates(state.sql)) {
        // Another replica may have declared it lost. Its next heartbeat then admits it again.
        if (lost) synced.delete(id);
        if (leases.hasExpired(id) && (!lost || occupied)) await queue.run(id, () => lose(id, lost));
      }
    },
  };
}
