import assert from "node:assert/strict";
import { listNodes, nodeStream, openState, type State, writeNodeStatus } from "#state";
import { startPostgres } from "#testbed";
import { createLeases } from "../src/fleet/leases.ts";
import { checkRoom, createPlacer } from "../src/sandboxes/place.ts";

/** So many that a placer keeps its list for seconds. Only the first two have room, for three sandboxes each. */
const NODES = Array.from({ length: 200 }, (_, index) => `node-${100 + index}`);
const [A, B] = NODES;
const need = { tenant: "default", size: { cpus: 1, memoryMib: 128 } };

describe("placement", function () {
  this.timeout(120_000);
  const leases = { ...createLeases({ leaseMs: 60_000 }), isAnswering: () => true };
  let postgres;
  let state: State;

  const tell = (id, kind, value = {}) =>
    state.transact("", ({ record }) => record({ stream: nodeStream(id) }, { case: kind, value }));
  const counts = async () => (await listNodes(state.sql)).slice(0, 2).map(({ sandboxCount }) => sandboxCount);

  function place(placer, holdSeconds = 0): Promise<string> {
    return state.transact("", async ({ sql }) => {
      const { id } = await placer(sql, need);
      await sql`
        insert into sandboxes (id, tenant, state, node_id, cpus, memory_mib, labels, lineage, create_time, busy, creator, record)
        values (gen_random_uuid(), '', 'running', ${id}, 1, 128, '{}', '{}', now(), false, '', '')`;
      await sql`select pg_sleep(${holdSeconds})`;
      return id;
    });
  }

  async function race(placers): Promise<string[]> {
    const placing = Array.from({ length: 10 }, (_, index) => place(placers[index % placers.length], 0.05));
    return (await Promise.allSettled(placing)).flatMap(({ reason }) => reason?.code ?? []);
  }

  before(async () => {
    postgres = await startPostgres();
    state = await openState({ databaseUrl: postgres.url });
    await Promise.all(
      NODES.map(async (id, index) => {
        await tell(id, "nodeJoined", { description: { cpus: 4, memoryMib: 4096 } });
        const capacity = { cpus: index < 2 ? 3 : 0, memoryMib: 4096 };
        await writeNodeStatus(state.sql, { id, capacity, freeDiskMib: 1 << 20, pools: [] });
      }),
    );
  });
  afterEach(() => state.sql`delete from sandboxes`);
  after(async () => {
    await state.close();
    await postgres.stop();
  });

  it("fills each node and no more, when two schedulers place at once", async () => {
    assert.deepEqual(await race([createPlacer(leases), createPlacer(leases)]), Array(4).fill("no_capacity"));
    assert.deepEqual(await counts(), [3, 3]);
  });

  it("(control) overfills a node when the same race only reads the nodes", async () => {
    await race([(sql) => checkRoom(sql, { ...need, nodeId: A }, leases).then(() => ({ id: A }))]);
    assert.ok((await counts())[0] > 3);
  });

  it("spreads sandboxes between two readings of the nodes", async () => {
    const placer = createPlacer(leases);
    assert.deepEqual([await place(placer), await place(placer), await place(placer)], [A, B, A]);
  });

  it("neither uses a node that has just closed, nor refuses room that has just come free", async () => {
    const placer = createPlacer(leases);
    assert.equal(await place(placer), A);
    await tell(B, "nodeDrained");
    assert.deepEqual([await place(placer), await place(placer)], [A, A]);
    await assert.rejects(place(placer), { code: "no_capacity" });
    await tell(B, "nodeUndrained");
    assert.equal(await place(placer), B);
  });
});
