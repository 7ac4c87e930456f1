import assert from "node:assert/strict";
import { busCredentials, connectAccountPublisher, connectBus, subjects } from "#bus";
import { createLogger } from "#service";
import { eventually, startNats } from "#testbed";
import { describeOnEachServer } from "./nats-servers.ts";

describeOnEachServer("two NATS servers that cannot reach each other", function (variant) {
  this.timeout(120_000);
  const servers = [];
  const buses = [];

  async function connect(PADDOCK_NATS_URL, role) {
    const creds = busCredentials(servers[0].secret, role);
    buses.push(await connectBus({ PADDOCK_NATS_URL, creds }, createLogger("test", "silent")));
    return buses.at(-1);
  }

  after(async () => {
    await Promise.all(buses.map((bus) => bus.close()));
    await Promise.all(servers.map((server) => server.stop()));
  });

  it("do not keep a node on the one that has no scheduler", async () => {
    servers.push(await startNats(undefined, variant));
    servers.push(await startNats(servers[0].secret, variant));
    const schedulers = [];
    for (const [index, { url, secret }] of servers.entries()) {
      const publisher = await connectAccountPublisher({ PADDOCK_NATS_URL: url }, secret);
      await publisher.publish({ nodes: [], subscribers: [] }).finally(publisher.close);
      schedulers.push(await connect(url, { service: "scheduler" }));
      schedulers[index].answer(subjects.heartbeat(), async () => ({ durationMs: index }));
      await schedulers[index].manager.getAccountInfo();
    }
    const node = await connect(servers.map(({ url }) => url).join(), { service: "node-manager", nodeId: "node-1" });
    const whoAnswers = async () => (await node.request(subjects.heartbeat("node-1"), {})).durationMs;

    const first = await whoAnswers();
    await schedulers[first].close();
    assert.equal(await eventually(whoAnswers, { timeoutMs: 60_000, intervalMs: 200 }), 1 - first);
  });
});
