import assert from "node:assert/strict";
import { eventually } from "#testbed";
import { ARN_PREFIX, type Rig } from "../rig/index.ts";
import { policyWith } from "../rig/sandboxes.ts";

export function describeProviders(rig: Rig) {
  const hostsOf = async (name) => (await rig.secrets.list()).find((secret) => secret.name === name).hosts;

  describe("AWS Secrets Manager", () => {
    const arn = `${ARN_PREFIX}agents/key-AbCdEf`;

    it("gives the value by a signed request in the ARN's region, and follows a rotation", async () => {
      rig.aws.values.set(arn, "aws-fixture-1\n");
      await rig.secrets.set("aws", { aws: { arn } });
      const { ask } = await rig.sandbox(policyWith({ secret: "aws" }));
      assert.equal(await ask(), "aws-fixture-1");
      assert.match(
        rig.aws.calls[0].authorization,
        /^AWS4-HMAC-SHA256 Credential=fixture\/\d+\/eu-west-1\/secretsmanager/,
      );
      rig.aws.values.set(arn, "aws-fixture-2");
      await eventually(async () => (await ask()) === "aws-fixture-2");
    });

    it("picks a key of a JSON secret, and refuses what is not one line of text", async () => {
      const { ask, answer } = await rig.sandbox(policyWith({ secret: "aws" }));
      rig.aws.values.set(arn, JSON.stringify({ good: "aws-fixture-3", broken: "aws-fixture\r\nX-More: 1" }));
      for (const [jsonKey, expected] of Object.entries({
        good: "aws-fixture-3",
        broken: "UNAVAILABLE",
        absent: "UNAVAILABLE",
      })) {
        await rig.secrets.set("aws", { aws: { arn, jsonKey } });
        assert.equal(await ask(), expected);
        assert.doesNotMatch((await answer()).reason, /aws-fixture/);
      }
    });

    it("lets a tenant use only the ARNs that the operator gave it", async () => {
      const theirs = { aws: { arn: `${ARN_PREFIX}theirs-AbCdEf` }, anyHost: true };
      await rig.otherSecrets.set("aws", theirs);
      for (const set of [
        () => rig.secrets.set("aws", theirs),
        () => rig.secrets.set("aws", { aws: { arn: `${ARN_PREFIX}agents-AbCdEf` } }),
        () => rig.otherSecrets.set("aws", { aws: { arn } }),
        () => rig.otherSecrets.set("aws", { aws: { arn: `${theirs.aws.arn}-GhIjKl` } }),
      ]) {
        await assert.rejects(set, { code: "permission_denied" });
      }
    });

    it("goes only to the hosts of the operator's grant, whatever the tenant says", async () => {
      rig.aws.values.set(arn, "aws-fixture-5");
      const ask = async (host) => (await rig.sandbox(policyWith({ secret: "granted", host }))).ask();
      await rig.secrets.set("granted", { aws: { arn } });
      assert.deepEqual(await hostsOf("granted"), ["api.test", "*.api.test"]);
      for (const binding of [{ anyHost: true }, { hosts: ["*.test"] }]) {
        await rig.secrets.set("granted", { aws: { arn }, ...binding });
        assert.deepEqual([await ask("eu.api.test"), await ask("own.test")], ["aws-fixture-5", "FORBIDDEN"]);
      }
      const toAnyHost = { aws: { arn: `${ARN_PREFIX}theirs-AbCdEf` } };
      await assert.rejects(rig.otherSecrets.set("unbound", toAnyHost), /--host .* or --any-host/);
    });

    it("serves a stored secret under a grant that names no host, and lets none be set", async () => {
      await rig.manager.start({ PADDOCK_SECRETS_AWS_ARNS: `default=${ARN_PREFIX}agents/*` });
      const { ask } = await rig.sandbox(policyWith({ secret: "granted" }));
      await eventually(async () => (await ask()) === "aws-fixture-5");
      await assert.rejects(
        rig.secrets.set("granted", { aws: { arn }, anyHost: true }),
        /names no host; the operator can add hosts, or/,
      );
      await rig.manager.start();
    });

    it("spends no use while it fails, and is not asked for a spent rule", async () => {
      const late = `${ARN_PREFIX}agents/late-AbCdEf`;
      await rig.secrets.set("late", { aws: { arn: late } });
      const { ask, answer } = await rig.sandbox(policyWith({ secret: "late", maxUses: 1 }));
      assert.equal(await ask(), "UNAVAILABLE");
      assert.match((await answer()).reason, /ResourceNotFoundException/);
      rig.aws.values.set(late, "aws-fixture-4");
      await eventually(async () => (await ask()) === "aws-fixture-4");
      await rig.secrets.set("late", { aws: { arn: late } });
      const calls = rig.aws.calls.length;
      assert.deepEqual([await ask(), rig.aws.calls.length], ["SPENT", calls]);
    });
  });

  describe("a GitHub App", () => {
    const set = (changes = {}) => {
      const app = { appId: 7, installationId: 42, repositories: ["web"], privateKey: rig.github.privateKey };
      return rig.secrets.set("app", { githubApp: { ...app, ...changes }, hosts: ["api.test"] });
    };
    const sandbox = () => rig.sandbox(policyWith({ secret: "app" }));

    it("gives many requests one narrowed token, and a new one once the secret is set again", async () => {
      const { ask } = await sandbox();
      await set();
      assert.deepEqual(await Promise.all([ask(), ask(), ask()]), Array(3).fill("ghs_fixture1"));
      assert.equal(await ask(), "ghs_fixture1");
      await set({ permissions: { contents: "read" } });
      assert.equal(await ask(), "ghs_fixture2");
      const repositories = ["web"];
      assert.deepEqual(rig.github.issued.requests, [
        { repositories },
        { repositories, permissions: { contents: "read" } },
      ]);
    });

    it("is bound to the host of its API, unless hosts are named", async () => {
      const githubApp = { appId: 7, installationId: 42, repositories: ["web"], privateKey: rig.github.privateKey };
      await rig.secrets.set("own-hosts", { githubApp });
      assert.deepEqual(await hostsOf("own-hosts"), [new URL(rig.github.url).hostname]);
      assert.equal(await (await rig.sandbox(policyWith({ secret: "own-hosts" }))).ask(), "FORBIDDEN");
    });

    it("renews a token long before it ends", async () => {
      const { ask } = await sandbox();
      rig.github.issued.lifetimeMs = 9 * 60_000;
      await set();
      assert.equal(await ask(), "ghs_fixture3");
      await eventually(async () => (await ask()) === "ghs_fixture4");
    });

    it("says what to check when GitHub refuses", async () => {
      const { answer } = await sandbox();
      await set({ appId: 8 });
      assert.match((await answer()).reason, /401; check the app's id/);
      await set({ installationId: 43 });
      assert.match((await answer()).reason, /404; check the installation/);
    });

    it("needs a private key and named repositories", async () => {
      await assert.rejects(set({ privateKey: "a token" }), /must be its private key/);
      await assert.rejects(set({ repositories: [] }), /must name a repository/);
      await assert.rejects(set({ repositories: ["acme/web"] }), /without its owner/);
      await assert.rejects(set({ installationId: "42/other" }), /must be a number/);
    });
  });
}
