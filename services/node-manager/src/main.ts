import { join } from "node:path";
import { connectBus } from "#bus";
import { readSettings, runService } from "#service";
import { createVmmDriver, releaseVms } from "#vmm";
import { createReporter } from "./control/reporter.ts";
import { serveControl } from "./control/serve-control.ts";
import { serveSplices } from "./control/serve-splices.ts";
import { createBootedTemplates, hashFiles } from "./machines/booted-templates.ts";
import { createMachines } from "./machines/machines.ts";
import { createPools } from "./machines/pools.ts";
import { openJournal } from "./sandboxes/journal.ts";
import { openSandboxes } from "./sandboxes/sandboxes.ts";
import { placeSettings, settings } from "./settings.ts";
import { openStorage, releaseStorage } from "./storage/index.ts";

if (process.argv.includes("--release")) {
  const { PADDOCK_NODE_DIR: dir, PADDOCK_CGROUP: cgroup } = readSettings(placeSettings);
  await releaseVms({ dir: join(dir, "jails"), cgroup });
  await releaseStorage(dir);
  process.exit(0);
}

await runService({ name: "node-manager", settings }, async ({ settings, log, signal, defer }) => {
  const { PADDOCK_NODE_DIR: dir, PADDOCK_NODE_ID: nodeId, PADDOCK_NODE_TOKEN: nodeToken } = settings;
  const { PADDOCK_KERNEL: kernelPath, PADDOCK_INITRAMFS: initramfsPath, PADDOCK_CGROUP: cgroup } = settings;
  const driver = await createVmmDriver({ settings, dir: join(dir, "jails"), cgroup, kernelPath, initramfsPath });
  const storage = await openStorage({ settings, dir, nodeId, nodeToken, log });
  defer(() => storage.close());
  const bus = await connectBus(settings, log);
  defer(() => bus.close());

  const machines = createMachines({ driver, storage, settings, log, signal });
  const guestHash = await hashFiles([kernelPath, initramfsPath]);
  const booted = createBootedTemplates({ machines, storage, vmm: driver.info, guestHash });
  const pools = createPools({ machines, booted, log, signal });
  const reporter = createReporter({ bus, nodeId, log, signal });
  const journal = await openJournal(join(dir, "journal"), log);
  const sandboxes = await openSandboxes({ journal, machines, booted, pools, storage, reporter, log, signal });
  defer(() => sandboxes.idle());

  const address = { host: settings.PADDOCK_NODE_HOST, port: settings.PADDOCK_NODE_PORT };
  defer(await serveSplices({ address, nodeToken, sandboxes, signal }));
  await serveControl({ bus, settings, vmm: driver.info, sandboxes, pools, storage, log, signal });
});
