import assert from "node:assert/strict";
import type { Rig } from "../rig/index.ts";

/** It suspends the other tests' sandboxes too, so it comes last. */
export function suspendAllTests(rig: Rig) {
  it("suspends every tenant's awake sandboxes, each once, and passes over those that sleep", async () => {
    const tenants = await Promise.all([rig.tenant(), rig.tenant()]);
    const sandboxes = await Promise.all(tenants.flatMap(({ client }) => [1, 2, 3, 4, 5].map(() => client.create())));
    const [stopped, paused] = sandboxes;
    await Promise.all([stopped.stop(), paused.pause()]);
    const suspended = new Set(await rig.operator.nodes.suspendAll());
    assert.deepEqual(
      await Promise.all(sandboxes.map(async (one) => [suspended.has(one.id), (await one.info()).state])),
      [[false, "stopped"], ...Array(9).fill([true, "suspended"])],
    );
    assert.deepEqual(await rig.operator.nodes.suspendAll(), []);
  });
}
