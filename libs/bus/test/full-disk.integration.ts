import assert from "node:assert/strict";
import { busCredentials, busTrust, connectBus, ensureStreams, subjects } from "#bus";
import { freePorts, natsAnswers, natsCommand } from "#servers";
import { createLogger } from "#service";
import { eventually, mountSmallDisk, startServer } from "#testbed";

describe("NATS on a disk that fills", () => {
  const releases = [];
  after(async () => {
    for (const release of releases.toReversed()) await release();
  });

  it("makes the streams with 64 MiB free, and takes messages again after the disk was full", async function () {
    this.timeout(120_000);
    const secret = "s".repeat(64);
    const disk = await mountSmallDisk(64);
    releases.push(disk.remove);
    const [port] = await freePorts(1);
    const argv = await natsCommand({ dir: disk.dir, port, trust: busTrust(secret) });
    releases.push(await startServer({ argv, answers: () => natsAnswers(port) }));
    const creds = busCredentials(secret, { service: "scheduler" });
    const log = createLogger("test", "silent");
    const bus = await connectBus({ PADDOCK_NATS_URL: `nats://127.0.0.1:${port}`, creds }, log);
    releases.push(bus.close);
    const command = { kind: { case: "assignment", value: { tenant: "x".repeat(9000) } } };
    const publish = () => bus.publish(subjects.commands("node-1"), command);

    await ensureStreams(bus.manager);
    await publish();
    await disk.fill();
    await assert.rejects(async () => {
      for (let count = 0; count < 1000; count++) await publish();
    });
    await disk.free();
    await eventually(publish);
    for (let count = 0; count < 200; count++) await publish();
  });
});
