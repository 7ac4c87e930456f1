import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { busCredentials, connectBus } from "#bus";
import { createPaddock, homeEndpoint } from "#sdk";
import { createLogger } from "#service";
import { assertCountsOn, startCounter } from "../counter.ts";
import { resourcesOf, SCALE, settingOf, sh, soon, stateOf, withDatabase } from "../inspect.ts";
import { processesOf } from "../machine.ts";
import { makeHome, startPaddock, type TestPaddock } from "../start-paddock.ts";
import {
  isFrozen,
  kill,
  outlastLease,
  SHORT_LEASE,
  signal,
  startStream,
  succeeds,
  vmmOf,
  vmmsOn,
  whileSilent,
} from "./faults.ts";

const SERVICES = ["api", "scheduler", "snapshot-store", "credential-manager", "nats", "postgres", "node-1"];
/** No operation on a sandbox waits for these. */
const CLIENTS = ["template-builder", "audit", "billing", "webhooks"];

// The tests share their sandboxes, and run in this order.
describe("recovery", function () {
  this.timeout(300_000 * SCALE);
  let paddock: TestPaddock;
  let client;
  /** On node-1, as is `recovering`, which asks for automatic recovery. */
  let plain;
  let recovering;
  let counters;

  const bothCountOn = () => Promise.all([plain, recovering].map((one, index) => assertCountsOn(one, counters[index])));

  /** A gateway starts at its sandbox's first packet, and only `plain` sends any. */
  async function gatewayOfPlain() {
    await plain.run(["getent", "hosts", "denied.test"]);
    const gateways = processesOf(paddock.home).filter(({ command }) => command.startsWith("paddock-gateway"));
    assert.equal(gateways.length, 1);
    return gateways[0].pid;
  }

  before(async () => {
    paddock = await startPaddock({ nodes: 2, env: { PADDOCK_SUBSCRIBERS: "audit,billing,webhooks" } });
    client = createPaddock({ ...paddock, retryMs: 120_000 * SCALE });
    const options = { node: "node-1", memoryMib: 256 };
    [plain, recovering] = await Promise.all([client.create(options), client.create({ ...options, autoRecover: true })]);
    counters = await Promise.all([plain, recovering].map(startCounter));
  });
  afterEach(async function () {
    if (this.currentTest.state === "failed") console.log((await paddock.cli(["logs", "--lines=15"])).stdout);
  });
  after(() => paddock?.stop());

  it("loses no byte of a stream while each service in turn is killed, and finishes what was accepted", async () => {
    const stream = await startStream(plain);
    for (const service of SERVICES) {
      const saving = recovering.checkpoint({ name: service, local: true, diskOnly: true });
      await kill(paddock, service);
      await Promise.all([saving, stream.flows()]);
    }
    for (const service of CLIENTS) await kill(paddock, service).then(stream.flows);
    process.kill(await gatewayOfPlain(), "SIGKILL");
    await stream.flows();
    await stream.end();
    const names = (await client.snapshots.list()).map(({ name }) => name);
    assert.deepEqual(names.filter((name) => SERVICES.includes(name)).sort(), SERVICES.toSorted());
  });

  it("fills the streams from the log again when NATS loses its data under the running services", async () => {
    const dir = join(paddock.home, "state/data/nats");
    await kill(paddock, "nats", async () => {
      for (const name of readdirSync(dir).filter((name) => name !== "nats.conf")) {
        rmSync(join(dir, name), { recursive: true });
      }
    });
    await plain.pause();
    await plain.wake();
    const creds = busCredentials(await settingOf(paddock, "api", "PADDOCK_CLUSTER_SECRET"), { service: "scheduler" });
    const PADDOCK_NATS_URL = await settingOf(paddock, "api", "PADDOCK_NATS_URL");
    const bus = await connectBus({ PADDOCK_NATS_URL, creds }, createLogger("test"));
    try {
      await soon(async () => {
        const { first_seq: first, messages } = (await bus.manager.streams.info("PADDOCK_EVENTS")).state;
        return first === 1 && messages === (await withDatabase(paddock, (sql) => sql`select from events`)).length;
      });
    } finally {
      await bus.close();
    }
  });

  it("adopts three running VMs and a paused one after all of Paddock is killed, and its list matches the host", async () => {
    const {
      sandboxes: [third, paused],
    } = await plain.fork({ count: 2 });
    await paused.pause();
    const vmms = vmmsOn(paddock);
    assert.equal(vmms.length, 4);
    const gateway = await gatewayOfPlain();
    const own = processesOf(paddock.home).filter(({ inVm, command }) => !inVm && !command.includes("gateway"));
    signal(
      own.map(({ pid }) => pid),
      "SIGKILL",
    );
    // The tests after this one wait for leases to run out.
    await succeeds(paddock, ["up", "--port", new URL(paddock.url).port], SHORT_LEASE);

    await soon(
      async () =>
        (await client.list())
          .map(({ state }) => state)
          .sort()
          .join() === "paused,running,running,running",
    );
    await paused.wake();
    await Promise.all([bothCountOn(), ...[third, paused].map((child) => assertCountsOn(child, counters[0]))]);
    const listed = await Promise.all((await client.list()).map(({ id }) => vmmOf(paddock, client.sandbox(id))));
    assert.deepEqual([listed.sort(), vmmsOn(paddock)], [vmms, vmms]);
    assert.equal(await gatewayOfPlain(), gateway);
    const held = await Promise.all(["node-1", "node-2"].map((id) => resourcesOf(paddock, id)));
    assert.equal(held.flatMap(({ volumes }) => volumes).length, 4);
    await Promise.all([third.delete(), paused.delete()]);
  });

  it("goes on with commands and leases while Postgres hangs or is down, and refuses new requests", async () => {
    const guarded = await vmmOf(paddock, recovering);
    const stream = await startStream(recovering);
    const impatient = createPaddock({ ...paddock, retryMs: 0 });
    const assertRefused = async () => {
      await assert.rejects(impatient.list(), { code: "unavailable", message: /database/ });
      await stream.flows();
    };
    await whileSilent(paddock, ["postgres"], async () => {
      await Promise.all([assertRefused(), outlastLease()]);
      assert.equal(isFrozen(guarded), false);
    });
    await client.list();
    await kill(paddock, "postgres", () => soon(() => assertRefused().then(() => true)));
    await stream.end();
  });

  it("freezes a sandbox whose node-manager is dead before it wakes it elsewhere, and then ends the copy", async () => {
    await recovering.checkpoint();
    await sh(recovering, ["touch", "after-the-checkpoint"]);
    const [free, guarded] = await Promise.all([plain, recovering].map((one) => vmmOf(paddock, one)));
    // On a busy machine, an earlier restart may have outlasted the lease.
    let after = 0n;
    for await (const { position } of client.events({ sandbox: recovering.id, records: false })) after = position;
    await kill(paddock, "node-1", async () => {
      for await (const { payload } of client.events({ sandbox: recovering.id, after, follow: true })) {
        if (payload.case === "sandboxLost") break;
      }
      assert.deepEqual([isFrozen(guarded), isFrozen(free)], [true, false]);
      await soon(async () => (await stateOf(plain)) === "lost");
      // The other node fetches the template first.
      await soon(async () => assert.equal(await stateOf(recovering), "running"), 240);
      assert.equal((await recovering.info()).node, "node-2");
      assert.equal((await recovering.run(["ls", "after-the-checkpoint"])).exitCode, 2);
    });
    await soon(async () => (await stateOf(plain)) === "running" && !vmmsOn(paddock).includes(guarded));
    await bothCountOn();
  });

  it("restores a backup into a new home, with its keys, and recovers there what was stored", async () => {
    const scratch = mkdtempSync(join(tmpdir(), "paddock-backup-"));
    const backup = join(scratch, "with a space");
    const home = await makeHome();
    try {
      await client.secrets.set("token", { value: "kept" });
      await succeeds(paddock, ["backup", backup]);
      await client.secrets.set("later", { value: "lost" });
      assert.match((await paddock.cli(["restore", backup])).stderr, /is in use/);
      await succeeds(paddock, ["down", "--no-suspend"]);

      await succeeds(home, ["restore", backup]);
      await succeeds(home, ["up"]);
      const restored = createPaddock({ url: homeEndpoint(home.home).url, apiKey: paddock.apiKey });
      assert.deepEqual(
        (await restored.secrets.list()).map(({ name }) => name),
        ["token"],
      );
      await soon(async () => (await stateOf(restored.sandbox(plain.id))) === "failed");
      await soon(() => assertCountsOn(restored.sandbox(recovering.id), counters[1]), 240);
      await succeeds(home, ["accept-restore"]);
    } finally {
      await home.stop();
      rmSync(scratch, { recursive: true });
    }
  });
});
