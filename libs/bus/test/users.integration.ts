import assert from "node:assert/strict";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, credsAuthenticator } from "@nats-io/transport-node";
import { busCredentials, connectAccountPublisher, ensureStreams, inboxIn, issueBusUser } from "#bus";
import { eventually, startNats } from "#testbed";
import { consumerRights } from "../src/users/consumer-rights.ts";
import { describeOnEachServer } from "./nats-servers.ts";

const STREAM = "PADDOCK_EVENTS";

describeOnEachServer("the bus's users", function (variant) {
  this.timeout(60_000);
  const connections = [];
  let nats;
  let publisher;

  const credsOf = (name, { account = "subscribers", secret = nats.secret } = {}) => {
    return issueBusUser(secret, { account, name, publish: consumerRights(STREAM, name), subscribe: [] });
  };
  async function open(creds) {
    const authenticator = credsAuthenticator(Buffer.from(creds));
    connections.push(
      await connect({ servers: nats.url, authenticator, inboxPrefix: inboxIn(creds), reconnect: false }),
    );
    return connections.at(-1);
  }
  const revoke = (...subscribers) => publisher.publish({ nodes: [], subscribers });

  before(async () => {
    nats = await startNats(undefined, variant);
    publisher = await connectAccountPublisher({ PADDOCK_NATS_URL: nats.url }, nats.secret);
    await revoke();
  });

  after(async () => {
    for (const connection of [...connections, publisher]) await connection.close();
    await nats.stop();
  });

  it("admits a user that was made after the server started, and none of another cluster", async () => {
    const scheduler = await open(busCredentials(nats.secret, { service: "scheduler" }));
    const manager = await jetstreamManager(scheduler);
    await ensureStreams(manager);
    await manager.consumers.add(STREAM, { durable_name: "ann", ack_policy: "explicit" });
    for (const text of ["one", "two"]) await jetstream(scheduler).publish("paddock.events.acme.t", text);

    const consumer = await jetstream(await open(credsOf("ann"))).consumers.get(STREAM, "ann");
    const got = [];
    for await (const message of await consumer.fetch({ max_messages: 2 })) {
      got.push([message.subject, message.string()]);
      await message.ackAck();
    }
    assert.deepEqual(got, [
      ["paddock.events.acme.t", "one"],
      ["paddock.events.acme.t", "two"],
    ]);
    assert.equal((await consumer.info()).num_ack_pending, 0);
    await assert.rejects(open(credsOf("ann", { secret: "x".repeat(64) })), /Authorization/);
  });

  it("keeps the reply to a subscriber's request out of the streams", async () => {
    const scheduler = await open(busCredentials(nats.secret, { service: "scheduler" }));
    const manager = await jetstreamManager(scheduler);
    const count = async () => (await manager.streams.info(STREAM)).state.messages;
    async function askWithReply(account) {
      const connection = await open(credsOf("ann", { account }));
      const subject = `$JS.API.CONSUMER.INFO.${STREAM}.ann`;
      connection.publish(subject, "", { reply: "paddock.events.decoy.t" });
      await connection.request(subject);
    }
    const before = await count();
    await askWithReply("subscribers");
    // The control: the same user, in JetStream's own account.
    await askWithReply("services");
    await eventually(async () => (await count()) > before);
    assert.equal(await count(), before + 1);
  });

  it("closes a revoked user's connection, and no other", async () => {
    const [bob, eve] = [await open(credsOf("bob")), await open(credsOf("eve"))];
    await revoke("eve");
    await eve.closed();
    await assert.rejects(open(credsOf("eve")), /Authorization/);
    await bob.flush();
  });

  it("admits nobody from outside after a loss of data, until it knows again who is revoked", async () => {
    await nats.restart({ wipe: true });
    await assert.rejects(open(credsOf("eve")), /Authorization|Timeout/);
    await eventually(() => revoke("eve").then(() => open(credsOf("bob"))), { timeoutMs: 30_000 });
    await assert.rejects(open(credsOf("eve")), /Authorization/);
  });
});
