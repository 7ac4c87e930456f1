import assert from "node:assert/strict";
import { ARN_PREFIX, type Rig, randomKey } from "../rig/index.ts";
import { policyWith, signal } from "../rig/sandboxes.ts";

export function describeAtRest(rig: Rig) {
  describe("secrets at rest", () => {
    it("open for no other tenant or name, and not when damaged", async () => {
      const { sql } = rig.state;
      await rig.secrets.set("copy", { value: "own-value", anyHost: true });
      await rig.otherSecrets.set("copy", { value: "their-value", anyHost: true });
      const { ask } = await rig.sandbox(policyWith({ secret: "copy" }));
      const sealedOf = async (tenant: string, name: string) =>
        (await sql`select sealed from secret_values where tenant = ${tenant} and name = ${name}`)[0].sealed;
      const own = await sealedOf("default", "copy");
      for (const [sealed, expected] of [
        [await sealedOf("other", "copy"), "UNAVAILABLE"],
        [await sealedOf("default", "key"), "UNAVAILABLE"],
        [own.subarray(0, -1), "UNAVAILABLE"],
        [own.subarray(0, 25), "UNAVAILABLE"],
        [own, "own-value"],
      ]) {
        await sql`update secret_values set sealed = ${sealed} where tenant = 'default' and name = 'copy'`;
        assert.equal(await ask(), expected);
      }
    });

    it("move to a new key with the root CA, after which the old key opens nothing", async () => {
      const [old, next] = [rig.env.PADDOCK_SECRETS_KEYS, randomKey()];
      const root = await rig.node("node-1").rootCertificate(signal);
      const { ask } = await rig.sandbox(policyWith({ secret: "key" }));
      await rig.manager.start({ PADDOCK_SECRETS_KEYS: `${next},${old}` });
      await assert.rejects(rig.manager.start(), /its key is not in PADDOCK_SECRETS_KEYS/);
      await rig.manager.start({ PADDOCK_SECRETS_KEYS: next, PADDOCK_SECRETS_AWS_ARNS: `other=${ARN_PREFIX}*` });
      assert.equal(await ask(), "the-real-key");
      assert.equal(await rig.node("node-1").rootCertificate(signal), root);
    });

    it("no longer reach an ARN that the operator has withdrawn", async () => {
      assert.equal(await (await rig.sandbox(policyWith({ secret: "late" }))).ask(), "FORBIDDEN");
    });

    it("are in no table, log or trace, where their names are", async () => {
      const { sql } = rig.state;
      const [name, value] = [`name-${randomKey()}`, `value-${randomKey()}`];
      await rig.secrets.set(name, { value, anyHost: true });
      await assert.rejects(rig.secrets.set(name, { value: `${value}\n${value}`, anyHost: true }));
      await assert.rejects(rig.secrets.set(name, { value, hosts: ["no host"] }));
      assert.equal(await (await rig.sandbox(policyWith({ secret: name, maxUses: 1 }))).ask(), value);
      await Promise.all([rig.api.stop(), rig.manager.stop()]);

      let dump = "";
      for (const { table } of await sql`select tablename as table from pg_tables where schemaname = 'public'`) {
        dump += (await sql`select t::text as row from ${sql(table)} as t`).map(({ row }) => row).join("\n");
      }
      const output = rig.api.output + rig.manager.output;
      const holds = (text: string, wanted: string) =>
        (["utf8", "hex", "base64"] as const).some((form) => text.includes(Buffer.from(wanted).toString(form)));
      assert.ok(dump.includes(Buffer.from(name).toString("hex")));
      for (const seen of ["api.SetSecret", "credential-manager.ResolveSecret", "gave no value"]) {
        assert.ok(output.includes(seen), seen);
      }
      for (const hidden of [
        value,
        "the-real-key",
        "aws-fixture",
        "ghs_fixture",
        rig.github.privateKey.split("\n")[5],
      ]) {
        assert.ok(!holds(dump, hidden) && !holds(output, hidden), hidden);
      }
    });
  });
}
