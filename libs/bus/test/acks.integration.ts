import assert from "node:assert/strict";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect, credsAuthenticator } from "@nats-io/transport-node";
import {
  busCredentials,
  connectAccountPublisher,
  ensureNodeConsumer,
  ensureStreams,
  inboxIn,
  issueBusUser,
  keepReaderConsumers,
  readerCredentials,
  subjects,
} from "#bus";
import { eventually, startNats } from "#testbed";
import { CURRENT, describeOnEachServer } from "./nats-servers.ts";

const COMMANDS = "PADDOCK_COMMANDS";
const EVENTS = "PADDOCK_EVENTS";

describeOnEachServer("acknowledgements", function (server) {
  this.timeout(60_000);
  const connections = [];
  let nats;
  let scheduler;
  let manager;

  async function open(creds) {
    const authenticator = credsAuthenticator(Buffer.from(creds));
    connections.push(await connect({ servers: nats.url, authenticator, inboxPrefix: inboxIn(creds) }));
    return connections.at(-1);
  }
  const ack = (connection, subject) => connection.request(subject, "+ACK", { timeout: 20_000 });
  const pull = async (connection, stream, name) => (await jetstream(connection).consumers.get(stream, name)).next();
  const pending = async (stream, name) => (await manager.consumers.info(stream, name)).num_ack_pending;

  async function node(nodeId) {
    await ensureNodeConsumer(manager, nodeId);
    await jetstream(scheduler).publish(subjects.commands(nodeId).name);
    return open(busCredentials(nats.secret, { service: "node-manager", nodeId }));
  }

  async function reader(id, creds = readerCredentials(nats.secret, id)) {
    await keepReaderConsumers(manager, [{ id, tenant: id, revoked: false }]);
    await jetstream(scheduler).publish(subjects.events(id, "t").name);
    return open(creds);
  }

  before(async () => {
    nats = await startNats(undefined, server);
    const publisher = await connectAccountPublisher({ PADDOCK_NATS_URL: nats.url }, nats.secret);
    await publisher.publish({ nodes: [], subscribers: [] }).finally(publisher.close);
    scheduler = await open(busCredentials(nats.secret, { service: "scheduler" }));
    manager = await jetstreamManager(scheduler);
    await ensureStreams(manager);
  });

  after(async () => {
    for (const connection of connections) await connection.close();
    await nats.stop();
  });

  for (const [kind, stream, add] of [
    ["node", COMMANDS, node],
    ["reader", EVENTS, reader],
  ]) {
    it(`are taken from a ${kind} for its own messages, and for no other's`, async () => {
      const [own, other] = [await add("own"), await add("other")];
      const { reply } = (await pull(own, stream, "own")).msg;
      assert.equal(reply.split(".").length, server === CURRENT ? 11 : 9);
      await assert.rejects(ack(other, reply), /permission/i);
      assert.equal(await pending(stream, "own"), 1);
      await ack(own, reply);
      assert.equal(await pending(stream, "own"), 0);
    });
  }

  it("do not take a node's name, where the newer form has it, for a right to another consumer", async () => {
    const numbered = await node("7");
    const subject = `$JS.ACK.${COMMANDS}.decoy.${COMMANDS}.7.1.1.0`;
    await assert.rejects(ack(numbered, subject), /permission/i);
    // The control: with a pattern that does not count tokens, the message reaches JetStream's account.
    const loose = { account: "nodes", name: "loose", publish: [`$JS.ACK.*.*.${COMMANDS}.7.>`], subscribe: [] };
    const watcher = { account: "services", name: "watcher", publish: [], subscribe: ["$JS.ACK.>"] };
    const watching = await open(issueBusUser(nats.secret, watcher));
    const seen = [];
    watching.subscribe(subject, { callback: (_, message) => seen.push(message) });
    await watching.flush();
    (await open(issueBusUser(nats.secret, loose))).publish(subject, "+WPI");
    await eventually(() => seen.length === 1);
  });

  it(`are ${server === CURRENT ? "refused" : "taken"} with credentials that know only the first form`, async () => {
    const rights = ["API.CONSUMER.INFO", "API.CONSUMER.MSG.NEXT"].map((verb) => `$JS.${verb}.${EVENTS}.old`);
    const user = {
      account: "subscribers",
      name: "old",
      publish: [...rights, `$JS.ACK.${EVENTS}.old.>`],
      subscribe: [],
    };
    const old = await reader("old", issueBusUser(nats.secret, user));
    const acking = ack(old, (await pull(old, EVENTS, "old")).msg.reply);
    await (server === CURRENT ? assert.rejects(acking, /permission/i) : acking);
  });
});
