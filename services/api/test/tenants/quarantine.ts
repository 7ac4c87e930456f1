import assert from "node:assert/strict";
import { BUILD_LABEL } from "#domain";
import type { Rig } from "../rig/index.ts";
import { tally } from "../rig/outcomes.ts";
import { connectAsE2b, send } from "../rig/send.ts";

export function quarantineTests(rig: Rig) {
  it("lets nothing wake, change, copy or delete the sandbox or its evidence, until an admin releases it", async () => {
    const { client } = await rig.tenant();
    const sandbox = await client.create({ allow: ["ok.test"] });
    const earlier = await sandbox.checkpoint();
    const manager = rig.as(await client.keys.create({ scope: "manage" })).sandbox(sandbox.id);
    await manager.quarantine({ reason: "odd names" });
    const { state, quarantine } = await sandbox.info();
    assert.deepEqual([state, quarantine.reason], ["suspended", "odd names"]);
    assert.equal(rig.node.assignments.get(sandbox.id).policy, undefined);

    const attempts = [
      ...["wake", "fork", "checkpoint", "stop", "delete"].map((act) => sandbox[act]()),
      sandbox.run("true"),
      sandbox.rollback(earlier),
      sandbox.update({ lifetimeMs: 1 }),
      sandbox.policy.set({ default: "allow" }),
      sandbox.previews.create(80),
      client.deleteAll({ ancestor: sandbox.id }),
      ...[earlier, quarantine.snapshot].flatMap((id) => [client.create({ template: id }), client.snapshots.delete(id)]),
    ];
    assert.deepEqual(await tally(attempts), { quarantined: attempts.length });
    await assert.rejects(manager.release(), { code: "permission_denied" });

    await sandbox.release();
    await sandbox.wake();
    assert.equal(rig.node.assignments.get(sandbox.id).policy.allow[0].host, "ok.test");
    await client.create({ template: quarantine.snapshot });
  });

  it("ends the tokens before the node has answered, and a release does not bring them back", async () => {
    const { key, client } = await rig.tenant();
    const sandbox = await client.create();
    const { token } = await client.rpc.sandboxes.createAttachment({ sandboxId: sandbox.id });
    const { host, search } = new URL((await sandbox.previews.create(80)).link);
    const { envdAccessToken } = await connectAsE2b(rig, key, sandbox.id);
    const requests = [
      { path: "/health", headers: { "e2b-sandbox-id": sandbox.id, "x-access-token": envdAccessToken } },
      { path: "/ports/80", headers: { authorization: `Bearer ${token}` } },
      { path: `/${search}`, headers: { host } },
    ];
    const statuses = () => Promise.all(requests.map(async (each) => (await send(rig.url, each)).slice(0, 3)));
    assert.deepEqual(await statuses(), ["204", "400", "303"]);
    const resume = rig.node.hold();
    try {
      await client.rpc.containment.quarantineSandbox({ sandboxId: sandbox.id });
      assert.deepEqual(await statuses(), ["401", "401", "404"]);
    } finally {
      resume();
    }
    await sandbox.quarantine();
    await sandbox.release();
    assert.deepEqual(await statuses(), ["401", "401", "404"]);
  });

  it("takes in the forks at any depth when asked, and not the source", async () => {
    const { client } = await rig.tenant();
    const forkOf = async (sandbox) => (await sandbox.fork()).sandboxes[0];
    const source = await client.create();
    const child = await forkOf(source);
    const grandchild = await forkOf(child);
    const family = [child.id, grandchild.id, (await forkOf(grandchild)).id];
    const held = async () => (await client.list()).flatMap(({ id, quarantine }) => (quarantine ? [id] : [])).reverse();
    await child.quarantine();
    assert.deepEqual(await held(), [child.id]);
    assert.deepEqual(await child.quarantine({ forks: true }), family);
    assert.deepEqual(await held(), family);
    await child.release({ forks: true });
    assert.deepEqual(await held(), []);
  });

  it("keeps a build's sandbox when the build ends", async () => {
    const { client } = await rig.tenant();
    const { templates } = client.rpc;
    const { operation } = await templates.buildTemplate({
      names: ["app"],
      source: { case: "template", value: "base" },
    });
    const sandbox = await client.create({ labels: { [BUILD_LABEL]: operation.id } });
    await sandbox.quarantine();
    await templates.cancelBuild({ operationId: operation.id });
    assert.equal((await sandbox.info()).state, "suspended");
  });

  it("by an operator reaches any tenant, whose own admin cannot lift it", async () => {
    const sandbox = await (await rig.tenant()).client.create();
    await rig.operator.sandbox(sandbox.id).quarantine();
    await assert.rejects(sandbox.release(), { code: "permission_denied" });
    await rig.operator.sandbox(sandbox.id).release();
    await sandbox.wake();
  });
}
