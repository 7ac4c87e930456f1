import { dirname, join } from "node:path";
import { connectBus, subjects } from "#bus";
import { collectMetric, keepSpans, readSettings, repeat, runService } from "#service";
import { createVmmDriver, releaseVms, watchdogClockMs } from "#vmm";
import { createReporter } from "./control/reporter.ts";
import { serveControl } from "./control/serve-control.ts";
import { serveSplices } from "./control/serve-splices.ts";
import { createShutdown } from "./control/shutdown.ts";
import { openSpool } from "./control/spool.ts";
import { createCredentials } from "./credentials/index.ts";
import { joinAgain, joinCluster } from "./join/join-cluster.ts";
import { createBootedTemplates, hashFiles } from "./machines/booted-templates.ts";
import { createMachines } from "./machines/machines.ts";
import { createPools } from "./machines/pools.ts";
import { divertTraffic, openNetwork, releaseNetwork } from "./network/index.ts";
import { watchCpu } from "./sandboxes/cpu-activity.ts";
import { openJournal } from "./sandboxes/journal.ts";
import { readCpuMs } from "./sandboxes/measure.ts";
import { openSandboxes } from "./sandboxes/sandboxes.ts";
import { endHaltedVms } from "./sandboxes/vm-exit.ts";
import { placeSettings, settings } from "./settings.ts";
import { openStorage, releaseStorage } from "./storage/index.ts";

const SPOOL_MS = 250;
const SPARE_NETWORKS = 8;
const CPU_MS = 1000;
const ALIVE_MS = 5000;
const HALT_MS = 5000;
const DISK_MS = 250;

if (process.argv.includes("--release")) {
  const place = readSettings(placeSettings);
  const { PADDOCK_NODE_DIR: dir, PADDOCK_CGROUP: cgroup } = place;
  await releaseNetwork({ dir: join(dir, "network"), settings: place });
  await releaseVms({ dir: join(dir, "jails"), cgroup });
  await releaseStorage(dir);
  process.exit(0);
}

await runService({ name: "node-manager", settings }, async ({ settings, log, signal, defer, fail }) => {
  const { PADDOCK_NODE_DIR: dir, PADDOCK_NODE_ID: nodeId } = settings;
  const { PADDOCK_KERNEL: kernelPath, PADDOCK_INITRAMFS: initramfsPath, PADDOCK_CGROUP: cgroup } = settings;
  const spareNetworks = { count: SPARE_NETWORKS, furnish: divertTraffic };
  const driver = await createVmmDriver({
    settings,
    dir: join(dir, "jails"),
    cgroup,
    kernelPath,
    initramfsPath,
    spareNetworks,
  });
  const { nodeToken, busCredentials, root, keys } = await joinCluster({ settings, log, signal, fail });
  const storage = await openStorage({ settings, dir, nodeId, nodeToken, root, log });
  defer(() => storage.close());
  const bus = await connectBus({ ...settings, creds: busCredentials }, log);
  defer(() => bus.close());
  defer(keepSpans("node-manager", (spans) => bus.request(subjects.spans(nodeId), { spans })));
  const credentials = createCredentials({ settings, nodeId, nodeToken, root });
  defer(() => credentials.close());
  const spool = await openSpool({
    dir: join(dir, "spool"),
    send: (batch) => bus.request(subjects.spool(nodeId), batch),
    log,
  });
  defer(spool.flush);
  collectMetric({ name: "paddock_spool_bytes", help: "The bulk records that wait on a node's disk." }, () => [
    { labels: {}, value: spool.bytes() },
  ]);
  void repeat({ name: "writing records", everyMs: SPOOL_MS, signal, log }, spool.flush);
  void repeat({ name: "sending records", everyMs: SPOOL_MS, signal, log }, spool.drain);
  const program = join(dirname(process.argv[1] ?? ""), "gateway.mjs");
  const network = await openNetwork({ dir: join(dir, "network"), settings, program, log });
  defer(() => network.close());

  const machines = createMachines({ driver, storage, credentials, settings, log, signal });
  const guestHash = await hashFiles([kernelPath, initramfsPath]);
  const booted = createBootedTemplates({ machines, storage, credentials, vmm: driver.info, guestHash, log });
  const pools = createPools({ machines, booted, log, signal });
  const reporter = createReporter({ bus, nodeId, log, signal });
  const journal = await openJournal(join(dir, "journal"), log);
  const parts = { journal, machines, booted, pools, storage, reporter, clockMs: watchdogClockMs };
  const sandboxes = await openSandboxes({ ...parts, network, credentials, spool, log, signal });
  defer(() => sandboxes.idle());
  void repeat({ name: "touching the journal", everyMs: ALIVE_MS, signal, log }, journal.touch);
  void repeat({ name: "ending halted VMs", everyMs: HALT_MS, signal, log }, () => endHaltedVms(sandboxes.live()));
  void repeat({ name: "guarding the disk", everyMs: DISK_MS, signal, log }, sandboxes.guardDisk);
  const sampleCpu = watchCpu({ live: sandboxes.live, readCpuMs });
  void repeat({ name: "watching CPU use", everyMs: CPU_MS, signal, log }, () => sampleCpu(performance.now()));

  const address = { host: settings.PADDOCK_NODE_HOST, port: settings.PADDOCK_NODE_PORT };
  defer(await serveSplices({ address, keys, nodeToken, sandboxes, signal }));
  const shutdown = createShutdown({ countSandboxes: () => sandboxes.live().length, log });
  // SIGTERM alone leaves the VMs running, as a restart needs. SIGUSR2 has them suspended first.
  process.on("SIGUSR2", () => shutdown.hasBegun || shutdown.run().then(() => process.kill(process.pid, "SIGTERM")));
  await serveControl({
    shutdown,
    bus,
    settings,
    vmm: driver.info,
    previousVmm: driver.previous,
    sandboxes,
    pools,
    storage,
    onRestore: () =>
      joinAgain({ settings, log, signal }).catch((err: unknown) => log.error({ err }, "the node could not join again")),
    log,
    signal,
  });
});
