import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { busCredentials, connectBus, consumers, ensureNodeConsumer, ensureStreams, subjects } from "#bus";
import { createLogger } from "#service";
import { eventually, startNats } from "#testbed";
import { CURRENT, describeOnEachServer } from "./nats-servers.ts";

const EARLIER = 5;

describeOnEachServer("a queue that a power cut has set back", function (variant) {
  this.timeout(120_000);
  const { stream, name } = consumers.commands("node-1");
  let nats;
  let bus;
  let stop;
  let got;

  async function connect() {
    const creds = busCredentials(nats.secret, { service: "scheduler" });
    bus = await connectBus({ PADDOCK_NATS_URL: nats.url, creds }, createLogger("scheduler", "silent"));
    [stop, got] = [new AbortController(), []];
  }
  const ensure = () => ensureStreams(bus.manager).then(() => ensureNodeConsumer(bus.manager, "node-1"));
  const consume = () =>
    void bus.consume(consumers.commands("node-1"), stop.signal, ({ message }) => got.push(message.generation));
  const info = () => bus.manager.consumers.info(stream, name);
  async function send(count, nodeId = "node-1") {
    const ids = Array.from({ length: count }, (_, index) => index + 1);
    for (const generation of ids) await bus.publish(subjects.commands(nodeId), { generation });
    return ids;
  }
  async function disconnect() {
    stop.abort();
    await bus.close();
  }

  beforeEach(async () => {
    nats = await startNats(undefined, variant);
    await connect();
    await ensure();
    consume();
    await send(EARLIER);
    await eventually(async () => (await info()).ack_floor.stream_seq === EARLIER);
  });
  afterEach(async () => {
    await disconnect();
    await nats.stop();
  });

  /** The consumer's state has reached the disk, and the queue's has not. */
  async function cutPower() {
    await disconnect();
    const [account] = readdirSync(join(nats.dir, "jetstream"));
    const messages = join(nats.dir, "jetstream", account, "streams", stream, "msgs");
    await nats.restart({ meanwhile: () => rmSync(messages, { recursive: true }) });
    await connect();
  }

  for (const count of [1, EARLIER + 2]) {
    it(`delivers the ${count} that came before the scheduler's check`, async () => {
      await cutPower();
      const ids = await send(count);
      // The control. A current server may mend this by itself.
      if (variant.program !== CURRENT.program) assert.ok((await info()).num_pending < count, "none would be skipped");
      await ensure();
      consume();
      await eventually(() => got.length >= count);
      assert.deepEqual(got, ids);
    });
  }

  it("is not suspected for another node's old message", async () => {
    await send(1, "node-2");
    await send(1);
    await eventually(async () => (await info()).ack_floor.stream_seq === EARLIER + 2);
    await ensure();
    assert.equal((await info()).delivered.consumer_seq, EARLIER + 1);
  });
});
