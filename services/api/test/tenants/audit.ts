import assert from "node:assert/strict";
import type { Rig } from "../rig/index.ts";

export function auditTests(rig: Rig) {
  const found = async (client, options?) =>
    (await client.audit(options)).findings.map(({ code, subject }) => `${code} ${subject}`).sort();

  it("lists each open door, and no longer once it is shut", async () => {
    const { name, key, client } = await rig.tenant();
    await client.secrets.set("token", { value: "the-value", anyHost: true });
    const policy = {
      default: "allow",
      allow: [{ host: "pinned.test", intercept: false }, { cidr: "203.0.0.0/16" }],
      credentials: [{ host: "api.test", methods: ["POST"], value: "{secret}", secret: "token" }],
    };
    const sandbox = await client.create({ policy });
    const preview = await sandbox.previews.create(80, { public: true });
    const codes = ["open-default", "exemption", "wide-range", "emulated", "public-preview"];
    codes.push("credential-every-path", "credential-writes", "credential-uninspected");
    assert.deepEqual(
      await found(client),
      [
        ...codes.map((code) => `${code} sandbox/${sandbox.id}`),
        `no-ceiling tenant/${name}`,
        `key-never-expires key/${key.id}`,
        "secret-unbound secret/token",
      ].sort(),
    );

    await sandbox.policy.set({ allow: [{ host: "ok.test" }] });
    await sandbox.previews.revoke(preview.id);
    await sandbox.suspend();
    await client.secrets.set("token", { value: "the-value", hosts: ["api.test"] });
    await rig.operator.tenants.setCeiling(name, { allow: [{ host: "ok.test" }] });
    const successor = rig.as(await client.keys.create({ scope: "admin", lifetimeMs: 3_600_000 }));
    await successor.keys.revoke(key.id);
    assert.deepEqual(await found(successor), []);
    await rig.operator.tenants.setCeiling(name, { default: "allow" });
    assert.deepEqual(await found(successor), [`wide-ceiling tenant/${name}`]);
  });

  it("lists what E2B's API opens", async () => {
    const { name, key, client } = await rig.tenant();
    const create = async (body) => {
      const options = { method: "POST", headers: { "x-api-key": key.secret }, body: JSON.stringify(body) };
      return (await (await fetch(`${rig.replicaUrl}/sandboxes`, options)).json()).sandboxID;
    };
    const open = await create({});
    await create({ allow_internet_access: false, network: { allowPublicTraffic: false } });
    const doors = async (each) => (await found(each)).filter((line) => /^(e2b|open|public)-/.test(line));
    const ofSandbox = [`open-default sandbox/${open}`, `public-ports sandbox/${open}`];
    assert.deepEqual(await doors(client), [`open-default sandbox/${open}`]);
    assert.deepEqual(await doors(rig.as(key, rig.replicaUrl)), [`e2b-internet tenant/${name}`, ...ofSandbox]);
  });

  it("says where old sandboxes and snapshots are", async () => {
    const { client } = await rig.tenant();
    const [awake, asleep] = [await client.create(), await client.create()];
    const [local, stored] = [await awake.checkpoint({ local: true }), await asleep.checkpoint({ diskOnly: true })];
    await asleep.suspend();
    assert.deepEqual(
      (await found(client)).filter((line) => line.startsWith("old-")),
      [],
    );
    const { findings } = await client.audit({ olderThanMs: 0 });
    const about = (id) =>
      findings.find(({ code, subject }) => code.startsWith("old-") && subject.endsWith(id))?.message;
    assert.match(about(awake.id), /running on node-1$/);
    assert.match(about(asleep.id), /suspended in the store$/);
    assert.match(about(local), /^the memory and disk .* only on node-1$/);
    assert.match(about(stored), /^the disk .* in the store, 1000000 bytes$/);
  });

  it("shows an operator every tenant, the worst first", async () => {
    const { name, client } = await rig.tenant();
    await client.create({ policy: { default: "allow" } });
    const { findings } = await rig.operator.audit();
    assert.ok(findings.some(({ tenant, code }) => tenant === name && code === "open-default"));
    assert.ok(findings.some(({ subject }) => subject === "key/first"));
    assert.match(findings.map(({ severity }) => severity[0]).join(""), /^h+m+l*$/);
    assert.deepEqual(await found(rig.operator, { tenant: name }), await found(client));
  });
}
