import { equals } from "@bufbuild/protobuf";
import { type Bus, ensureNodeConsumer, ensureStreams } from "#bus";
import { type CapacityRules, capacityOf, DEFAULT_SIZE, type Payload, tombstone } from "#domain";
import { NodeDescriptionSchema, SandboxState } from "#proto/events/v1/types_pb";
import type { Heartbeat } from "#proto/node/v1/control_pb";
import { createKeyedQueue } from "#service";
import {
  findNode,
  findSandbox,
  listNodes,
  listPools,
  nodeStream,
  type State,
  sandboxesOn,
  touchSandboxes,
  writeNodeStatus,
} from "#state";
import { SCHEDULER } from "../actor.ts";
import type { Dispatcher } from "../sandboxes/dispatcher.ts";
import type { Driver } from "../sandboxes/driver.ts";
import type { Leases } from "./leases.ts";

/** Keeps the log and the nodes in agreement. */
export interface Fleet {
  hear(nodeId: string, heartbeat: Heartbeat): Promise<void>;
  expireLeases(): Promise<void>;
  sendPlans(): Promise<void>;
}

/** How often a node's list is compared with the log's while its connection holds. */
const COMPARE_MS = 15_000;
/** Free space changes all the time, and is written only when it has changed by this much. */
const DISK_STEP_MIB = 64;

export function createFleet(parts: {
  state: State;
  bus: Bus;
  dispatcher: Dispatcher;
  driver: Driver;
  leases: Leases;
  rules: CapacityRules;
}): Fleet {
  const { state, bus, dispatcher, driver, leases, rules } = parts;
  const queue = createKeyedQueue();
  const synced = new Map<string, { connectionId: string; atMs: number }>();
  const writtenStatus = new Map<string, string>();

  async function writeStatus(id: string, { description, freeDiskMib, pools }: Heartbeat): Promise<void> {
    const status = {
      id,
      capacity: capacityOf(description ?? { cpus: 0, memoryMib: 0 }, rules),
      freeDiskMib: Math.floor(Number(freeDiskMib) / DISK_STEP_MIB) * DISK_STEP_MIB,
      pools: pools.map(({ template, size, count }) => {
        const { cpus, memoryMib } = size ?? DEFAULT_SIZE;
        return { digest: template?.digest ?? "", cpus, memoryMib, ready: count };
      }),
    };
    if (writtenStatus.get(id) === JSON.stringify(status)) return;
    await writeNodeStatus(state.sql, status);
    writtenStatus.set(id, JSON.stringify(status));
  }

  async function admit(nodeId: string, { description }: Heartbeat): Promise<void> {
    await ensureStreams(bus.manager);
    await ensureNodeConsumer(bus.manager, nodeId);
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
    const held = new Map(heartbeat.sandboxes.map(({ sandboxId, epoch }) => [sandboxId, epoch]));
    for (const sandbox of await sandboxesOn(state.sql, nodeId)) {
      const agrees = held.get(sandbox.id) === sandbox.epoch;
      if (agrees) held.delete(sandbox.id);
      if (whole || !agrees || sandbox.state === SandboxState.LOST) await dispatcher.assign(sandbox);
    }
    for (const [sandboxId, epoch] of held) {
      const sandbox = await findSandbox(state.sql, sandboxId);
      const value = sandbox && tombstone(sandbox, epoch);
      if (value) await dispatcher.send(nodeId, { case: "assignment", value });
    }
  }

  async function sendPlans(onlyId?: string): Promise<void> {
    const revision = BigInt(await state.log.order());
    const pools = await listPools(state.sql);
    for (const { id, capacity, draining, failedChecks } of await listNodes(state.sql, onlyId)) {
      await dispatcher.send(id, {
        case: "plan",
        value: { revision, capacity, draining, pools: failedChecks.length > 0 ? [] : pools },
      });
    }
  }

  async function lose(nodeId: string, recorded: boolean): Promise<void> {
    // A round trip shows that the silence is the node's, and not the bus's.
    if (!recorded) await bus.manager.getAccountInfo();
    if (!leases.hasExpired(nodeId)) return;
    synced.delete(nodeId);
    const stream = nodeStream(nodeId);
    if (!recorded) await state.transact(SCHEDULER, ({ record }) => record({ stream }, { case: "nodeLost", value: {} }));
    for (const { id, state: sandboxState } of await sandboxesOn(state.sql, nodeId)) {
      if (sandboxState !== SandboxState.LOST) await driver.run(id, SCHEDULER, () => ({ kind: "node-lost", nodeId }));
    }
  }

  return {
    sendPlans: () => sendPlans(),

    async hear(nodeId, heartbeat) {
      const activeIds = heartbeat.sandboxes.filter(({ active }) => active).map(({ sandboxId }) => sandboxId);
      leases.renew(nodeId, heartbeat);
      await touchSandboxes(state.sql, activeIds, new Date());
      await queue.run(nodeId, async () => {
        await writeStatus(nodeId, heartbeat);
        const last = synced.get(nodeId);
        const isNew = last?.connectionId !== heartbeat.connectionId;
        if (last && !isNew && performance.now() - last.atMs < COMPARE_MS) return;
        if (isNew) await admit(nodeId, heartbeat);
        await sync(nodeId, heartbeat, isNew);
        synced.set(nodeId, { connectionId: heartbeat.connectionId, atMs: performance.now() });
      });
    },

    async expireLeases() {
      for (const { id, lost, sandboxCount } of await listNodes(state.sql)) {
        if (leases.hasExpired(id) && (!lost || sandboxCount > 0)) await queue.run(id, () => lose(id, lost));
      }
    },
  };
}
