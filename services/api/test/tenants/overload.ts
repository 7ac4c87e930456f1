import assert from "node:assert/strict";
import { lockTenant } from "#state";
import { eventually } from "#testbed";
import type { Rig } from "../rig/index.ts";
import { tally, times } from "../rig/outcomes.ts";

export function overloadTests(rig: Rig) {
  it("queues 256 of a tenant's changes and refuses more, while others' calls and its own revocation go on", async () => {
    const [busy, neighbour] = [await rig.tenant({ sandboxes: 0 }), await rig.tenant()];
    const spare = await busy.client.keys.create({ scope: "read" });
    let flood;
    // Each of its creates waits for this lock, and holds a connection to the database meanwhile.
    await rig.state.sql.begin(async (sql) => {
      await lockTenant(sql, busy.name);
      let refused = 0;
      const count = (error) => Promise.reject(++refused && error);
      flood = tally(times(270, () => busy.client.create().catch(count)));
      await eventually(() => refused === 10, { timeoutMs: 60_000 });
      await (await neighbour.client.create()).delete();
      assert.deepEqual(await busy.client.list(), []);
      await busy.client.keys.revoke(spare.id);
    });
    assert.deepEqual(await flood, { rate_limited: 10, quota_exceeded: 260 });
  });
}
