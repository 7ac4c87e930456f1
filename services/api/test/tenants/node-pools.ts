import assert from "node:assert/strict";
import { eventually } from "#testbed";
import type { Rig } from "../rig/index.ts";
import { NODE } from "../rig/stand-in-node.ts";

const outside = { code: "no_capacity", message: /kept to nodes with zone=a/ };

export function nodePoolTests(rig: Rig) {
  const labels = async () => (await rig.operator.nodes.list())[0].labels;
  afterEach(async () => {
    await rig.operator.nodes.label(NODE, Object.fromEntries(Object.keys(await labels()).map((key) => [key, null])));
    await rig.operator.tenants.setNodes("default", {});
  });

  it("bind creates, wakes, rollbacks and forks, and leave a running sandbox where it is", async () => {
    const { name, client } = await rig.tenant();
    const [running, asleep] = [await client.create(), await client.create()];
    const snapshot = await asleep.checkpoint();
    await asleep.suspend();
    await rig.operator.tenants.setNodes(name, { zone: "a" });
    assert.deepEqual((await client.tenants.get()).nodeLabels, { zone: "a" });
    const calls = [
      () => client.create({ node: NODE }),
      () => asleep.wake(),
      () => asleep.rollback(snapshot),
      () => running.fork(),
    ];
    for (const call of calls) await assert.rejects(call(), outside);
    await running.pause();
    await running.wake();
    await rig.operator.nodes.label(NODE, { zone: "a" });
    for (const call of calls) await call();
  });

  it("keep the warm pool of a tenant's template on its nodes, and that of a shared one on all", async () => {
    const { template } = await rig.addTemplate("default", "pooled");
    const pooled = (names) =>
      eventually(() =>
        assert.deepEqual(
          rig.node.plan().pools.map((pool) => pool.template.name),
          names,
        ),
      );
    for (const name of [template, "base"]) await rig.operator.pools.set({ template: name, count: 1 });
    await pooled(["base:latest", "pooled:latest"]);
    await rig.operator.tenants.setNodes("default", { zone: "a" });
    await pooled(["base:latest"]);
    await rig.operator.nodes.label(NODE, { zone: "a" });
    await pooled(["base:latest", "pooled:latest"]);
    for (const name of [template, "base"]) await rig.operator.pools.delete({ template: name });
  });

  it("take labels that are set at once, and refuse bad ones", async () => {
    const all = { a: "1", b: "2", c: "3", "rack/Row_1": "x.y" };
    await Promise.all(Object.entries(all).map(([key, value]) => rig.operator.nodes.label(NODE, { [key]: value })));
    const many = Object.fromEntries(Array.from({ length: 61 }, (_, index) => [`key${index}`, "v"]));
    for (const bad of [{ "a b": "1" }, { a: "" }, { a: "\u001b[2J" }, many]) {
      await assert.rejects(rig.operator.nodes.label(NODE, bad), { code: "invalid_argument" });
    }
    await assert.rejects(rig.operator.nodes.label("node-9", all), { code: "node_not_found" });
    assert.deepEqual(await labels(), all);
  });
}
