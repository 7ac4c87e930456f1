import assert from "node:assert/strict";
import { readPolicyFile } from "#policy";
import { eventually } from "#testbed";
import type { Rig } from "../rig/index.ts";

const only = (host) => ({ allow: [{ host }] });

export function ceilingTests(rig: Rig) {
  const ceilingAt = ({ id }) => rig.node.assignments.get(id).ceiling?.allow.map(({ host }) => host);

  it("go to the node with every create, template, fork, wake and new policy, and to no other tenant's", async () => {
    const { name, client } = await rig.tenant();
    const asleep = await client.create();
    const snapshot = await asleep.checkpoint();
    await asleep.suspend();
    await rig.operator.tenants.setCeiling(name, only("ok.test"));
    const open = await client.create(await rig.addTemplate(name, "open", readPolicyFile("default: allow").policy));
    assert.equal((await open.policy.get()).default, "allow");
    const [child] = (await open.fork()).sandboxes;
    await child.policy.set(only("other.test"));
    await asleep.wake();
    for (const sandbox of [open, child, asleep, await client.create({ template: snapshot })]) {
      assert.deepEqual(ceilingAt(sandbox), ["ok.test"]);
    }
    assert.equal(ceilingAt(await (await rig.tenant()).client.create()), undefined);
    assert.equal((await open.policy.explain("https://ok.test/")).allowed, true);
    assert.match((await open.policy.explain("https://other.test/")).rule, /^ceiling/);
  });

  it("are done only when each running and paused sandbox is held to them, and the audit says so until then", async () => {
    const { name, client } = await rig.tenant();
    const sandboxes = [await client.create(), await client.create()];
    await sandboxes[1].pause();
    const resume = rig.node.hold();
    let done = false;
    const setting = rig.operator.tenants.setCeiling(name, only("ok.test")).then(() => (done = true));
    try {
      await eventually(() => sandboxes.every(ceilingAt));
      const { findings } = await client.audit();
      assert.equal(findings.filter(({ code }) => code === "policy-unconfirmed").length, 2);
      assert.equal(done, false);
    } finally {
      resume();
    }
    await setting;
    await rig.operator.tenants.setCeiling(name, null);
    assert.deepEqual(sandboxes.map(ceilingAt), [undefined, undefined]);
  });

  it("reach the sandboxes that are being created meanwhile", async () => {
    const { name, client } = await rig.tenant();
    const [sandboxes] = await Promise.all([
      Promise.all(Array.from({ length: 6 }, () => client.create())),
      rig.operator.tenants.setCeiling(name, only("ok.test")),
    ]);
    for (const sandbox of sandboxes) assert.deepEqual(ceilingAt(sandbox), ["ok.test"]);
  });

  it("are refused with a credential or a mistake", async () => {
    const credentials = [{ host: "ok.test", value: "{secret}", secret: "any" }];
    for (const ceiling of [{ ...only("ok.test"), credentials }, "alow: []"]) {
      await assert.rejects(rig.operator.tenants.setCeiling("default", ceiling), { code: "invalid_policy" });
    }
  });
}
