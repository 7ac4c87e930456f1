import assert from "node:assert/strict";
import { busCredentials, busTrust, connectBus, ensureStreams, subjects } from "#bus";
import { freePorts, JETSTREAM_DISABLED, natsAnswers, natsCommand } from "#servers";
import { createLogger } from "#service";
import { eventually, mountSmallDisk } from "#testbed";
import { createKeeper } from "../src/supervise/keep-running.ts";

describe("a home's NATS on a disk that fills", function () {
  this.timeout(120_000);
  const secret = "s".repeat(64);
  const releases = [];
  afterEach(async () => {
    for (const release of releases.splice(0).toReversed()) await release();
  });

  /** Starts it with 64 MiB free, fills the disk until JetStream gives up, and frees the disk. */
  async function overfill(restartOn) {
    const disk = await mountSmallDisk(64);
    releases.push(disk.remove);
    const [port] = await freePorts(1);
    const argv = await natsCommand({ dir: disk.dir, port, trust: busTrust(secret) });
    releases.push(createKeeper(disk.dir)({ name: "nats", argv, env: { PATH: process.env.PATH }, restartOn }).stop);
    await eventually(() => natsAnswers(port));
    const creds = busCredentials(secret, { service: "scheduler" });
    const bus = await connectBus(
      { PADDOCK_NATS_URL: `nats://127.0.0.1:${port}`, creds },
      createLogger("test", "silent"),
    );
    releases.push(bus.close);
    const publish = () =>
      bus.publish(subjects.commands("node-1"), { kind: { case: "assignment", value: { tenant: "x".repeat(9000) } } });
    await ensureStreams(bus.manager);
    await publish();
    await disk.fill();
    await assert.rejects(async () => {
      for (let count = 0; count < 1000; count++) await publish();
    });
    await disk.free();
    return () => ensureStreams(bus.manager).then(publish);
  }

  it("takes messages again once there is room", async () => {
    await eventually(await overfill(JETSTREAM_DISABLED), { timeoutMs: 60_000 });
  });

  it("control: left running, it takes none", async () => {
    await assert.rejects((await overfill(undefined))());
  });
});
