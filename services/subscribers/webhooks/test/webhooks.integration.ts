import assert from "node:assert/strict";
import { create, toJsonString } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { EventSchema } from "#sdk";
import { storeRecords } from "#state";
import { eventually } from "#testbed";
import { type Internet, startInternet } from "#testbed/internet";
import { cliAs } from "../../../api/test/rig/cli-as.ts";
import { type Rig, startRig } from "../../../api/test/rig/index.ts";
import { eventsOf, tally, times } from "../../../api/test/rig/outcomes.ts";
import { guardTests } from "./guards.ts";
import { addReceiver } from "./receiver.ts";

describe("a webhook", function () {
  this.timeout(180_000);
  const releases: (() => unknown)[] = [];
  const internet = {} as Internet;
  let rig: Rig;
  let service: Awaited<ReturnType<Rig["subscriber"]>>;
  before(async () => {
    Object.assign(internet, await startInternet());
    releases.push(internet.stop);
    rig = await startRig(releases);
    const settings = { PADDOCK_WEBHOOK_ATTEMPTS: "3", PADDOCK_WEBHOOK_TIMEOUT_SECONDS: "600" };
    service = await rig.subscriber("webhooks", { ...internet.env, ...settings });
  });
  after(async () => {
    for (const release of releases.reverse()) await release();
  });

  /** A new tenant with one webhook. `emit` makes an event of each name, and `names` are those that were posted. */
  async function hooked(options = { types: ["secretSet"] }) {
    const { name, client } = await rig.tenant();
    const receiver = addReceiver(internet, `${name}.test`);
    const hook = await client.webhooks.create(receiver.url, options);
    return {
      ...{ name, client, receiver, hook },
      async emit(...names) {
        for (const each of names) await client.secrets.set(each, { value: "the-value", anyHost: true });
      },
      names: () => receiver.verified(hook.secret).map(({ data }) => data.secretSet.name),
      until: (holds) =>
        eventually(async () => (await client.webhooks.list()).find(holds) ?? false, { timeoutMs: 60_000 }),
    };
  }

  it("gets its tenant's events from its creation on, signed and in order, and no bulk record unless it asks", async () => {
    const [{ client, receiver, hook, name }, other] = [await hooked({}), await hooked()];
    const denials = addReceiver(internet, "denials.test");
    const { secret } = await client.webhooks.create(denials.url, { types: ["egress"] });
    await other.emit("theirs");
    const sandbox = await client.create();
    await rig.node.spool(sandbox.id, [{ case: "decision", value: { rule: "default" } }]);
    await denials.waitFor(1);
    await sandbox.delete();

    const all = await eventsOf(client, { records: false });
    const expected = all.slice(all.findIndex(({ stream }) => stream.endsWith(hook.id)));
    await receiver.waitFor(expected.length);
    const posted = receiver.verified(hook.secret).map(({ data }) => JSON.stringify(data));
    assert.deepEqual(
      posted,
      expected.map((event) => toJsonString(EventSchema, event)),
    );
    assert.deepEqual(
      [receiver.requests[0].url, receiver.requests[0].headers.host],
      ["/hook?token=a-private-word", `${name}.test`],
    );
    assert.equal(denials.verified(secret)[0].data.egress.decision.rule, "default");
    assert.throws(() => denials.verified(hook.secret), /signature/);
  });

  it("shows as its failure an event that cannot be encoded, which can then be skipped", async () => {
    const { name: tenant, client, hook, receiver, until } = await hooked({ types: ["egress"] });
    const records = [{ time: { seconds: 10n ** 15n } }, {}].map((value) =>
      create(EventSchema, {
        tenant,
        stream: "sandbox/sbx-0",
        time: timestampNow(),
        payload: { case: "egress", value },
      }),
    );
    await storeRecords(rig.state.sql, records);
    const { failure } = await until(({ state }) => state === "disabled");
    assert.match(failure.reason, /^the event cannot be encoded as JSON/);
    await client.webhooks.resume(hook.id, { skip: true });
    await receiver.waitFor(1);
  });

  it("shows as its failure a refusal by api", async () => {
    const { client, hook, until } = await hooked();
    await rig.state.sql`update webhooks set record_position = 1e9 where id = ${hook.id}`;
    await client.webhooks.rotate(hook.id);
    const { failure } = await until(({ failure }) => failure);
    assert.match(failure.reason, /^Paddock cannot go on: the cursor is of another installation/);
  });

  it("gets the same message again after a failure, also over a kill of the subscriber, and then the rest", async () => {
    const { receiver, emit, names, until } = await hooked();
    const accept = receiver.answer;
    await emit("a");
    await until(({ deliveryTime }) => deliveryTime);
    // The second attempt gets no answer, and is under way at the kill.
    receiver.answer = (response) => receiver.requests.length === 2 && response.writeHead(503).end();
    await emit("b", "c");
    await receiver.waitFor(3);
    const { state, failure } = await until(({ failure }) => failure);
    receiver.answer = accept;
    assert.deepEqual([state, failure.reason], ["failing", "the endpoint answered 503"]);
    await service.stop("SIGKILL");
    await service.start();
    await eventually(() => names().includes("c"), { timeoutMs: 60_000 });
    assert.equal(names().join(""), "abbbc");
    assert.equal(new Set(receiver.requests.map(({ headers }) => headers["webhook-id"])).size, 3);
    await until(({ state }) => state === "active");
  });

  it("is disabled after its last attempt or a 410, and resumes from that event or after it", async () => {
    const { client, hook, receiver, emit, names, until } = await hooked();
    let status = 500;
    receiver.answer = (response, { data }) => response.writeHead(data.secretSet.name === "a" ? status : 200).end();
    await emit("a", "b");
    const { failure } = await until(({ state }) => state === "disabled");
    assert.deepEqual([failure.attempts, failure.retryTime], [3, null]);
    assert.equal((await eventsOf(client)).at(-1).payload.value.reason, "the endpoint answered 500");
    status = 410;
    await client.webhooks.resume(hook.id);
    await until(({ state }) => state === "disabled");
    await client.webhooks.resume(hook.id, { skip: true });
    await receiver.waitFor(5);
    assert.equal(names().join(""), "aaaab");
  });

  it("holds up nothing while its endpoint hangs, and has one request open however much waits", async () => {
    const [stuck, other] = [await hooked(), await hooked()];
    const sibling = addReceiver(internet, "sibling.test");
    await stuck.client.webhooks.create(sibling.url, { types: ["secretSet"] });
    let closed = false;
    stuck.receiver.answer = (response) => response.on("close", () => (closed = true));
    await stuck.emit(...times(20, (index) => `s${index}`));
    await stuck.receiver.waitFor(1);
    await (await stuck.client.create()).delete();
    await other.emit("a");
    await Promise.all([other.receiver.waitFor(1), sibling.waitFor(20)]);
    assert.deepEqual([stuck.names(), closed], [["s0"], false]);
    await stuck.client.webhooks.delete(stuck.hook.id);
    await eventually(() => closed);
  });

  it("sends nothing to a server whose certificate does not verify, or to a private address", async () => {
    const { client } = await rig.tenant();
    const hosts = ["untrusted.test", "wrong-name.test", "private.test"];
    for (const host of hosts) await client.webhooks.create(`https://${host}/`);
    await eventually(async () => {
      const reasons = (await client.webhooks.list()).map(({ failure }) => failure?.reason);
      assert.match(reasons.join("\n"), /UNABLE_TO_VERIFY.*\n.*ALTNAME_INVALID.*\n.*guardrail:private/);
    });
    assert.ok(!internet.seen.some(({ kind, host }) => kind === "request" && hosts.includes(host)));
    for (const { id } of await client.webhooks.list()) await client.webhooks.delete(id);
  });

  it("has secrets that overlap when they rotate, and that are in no event, table or log", async () => {
    const { client, hook, receiver, emit } = await hooked();
    /** Until a delivery carries the change. */
    const verifiedBy = (secret) =>
      eventually(async () => {
        const count = receiver.requests.length;
        await emit("a");
        await receiver.waitFor(count + 1);
        return receiver.verified(secret, -1);
      });
    const second = await client.webhooks.rotate(hook.id, { idempotencyKey: "once" });
    assert.equal(await client.webhooks.rotate(hook.id, { idempotencyKey: "once" }), second);
    await verifiedBy(second);
    receiver.verified(hook.secret);
    const third = await client.webhooks.rotate(hook.id, { overlapMs: 0 });
    await verifiedBy(third);
    for (const secret of [hook.secret, second]) assert.throws(() => receiver.verified(secret, -1), /signature/);

    const events = (await eventsOf(client)).map((event) => toJsonString(EventSchema, event)).join();
    const kept = JSON.stringify([await rig.state.sql`select * from webhooks`, await client.webhooks.list()]);
    for (const secret of [hook.secret, second, third])
      assert.ok(!(events + kept + service.output).includes(secret.slice(6)));
    assert.doesNotMatch(events + service.output, /a-private-word/);
  });

  it("is made, listed, rotated, resumed and deleted with the CLI", async () => {
    const { key, client } = await rig.tenant();
    const cli = cliAs(rig.url, key);
    const receiver = addReceiver(internet, "by-cli.test");
    const secret = await cli("webhook", "create", receiver.url, "--type", "secret_set,task_ended");
    await client.secrets.set("a", { value: "the-value", anyHost: true });
    await receiver.waitFor(1);
    assert.equal(receiver.verified(secret.trim())[0].type, "secret_set");
    const [{ id }] = await client.webhooks.list();
    const [table, next] = await Promise.all([
      cli("webhook", "ls"),
      cli("webhook", "rotate", id, "--overlap", "0"),
      cli("webhook", "resume", id),
    ]);
    assert.match(table, new RegExp(`\n${id} +active +https://by-cli.test/`));
    assert.match(next, /^whsec_\S+\n$/);
    assert.notEqual(next, secret);
    await cli("webhook", "rm", id);
    assert.deepEqual(await client.webhooks.list(), []);
  });

  it("is refused with a bad URL or type, and beyond 16 of a tenant", async () => {
    const { webhooks } = (await rig.tenant()).client;
    const urls =
      "nonsense file:///a http://a:b@ok.test/ http://ok.test:0/ http://[::1]/ http://localhost/ http://127.1/";
    for (const url of [...urls.split(" "), `http://ok.test/${"é".repeat(1000)}`]) {
      await assert.rejects(webhooks.create(url), { code: "invalid_argument", message: /^url: must/ }, url);
    }
    await assert.rejects(webhooks.create("https://ok.test/", { types: ["nonsense"] }), /type of event/);
    const calls = times(20, () => webhooks.create("https://ok.test/", { types: ["taskEnded"] }));
    assert.deepEqual(await tally(calls), { ok: 16, limit_exceeded: 4 });
  });

  describe("under a gateway's guardrails", () => guardTests(internet));
});
