import { mkdirSync } from "node:fs";
import { messageOf, PaddockError } from "#errors";
import { createPaddock, homeEndpoint } from "#sdk";
import type { VmmChoice } from "#vmm";
import { askRoot } from "./ask-root.ts";
import { layoutOf } from "./home/layout.ts";
import { alreadyRunning, isUp, readRun } from "./home/run-file.ts";
import { checkHost } from "./host.ts";
import { checkSettingsKept, settingsIn } from "./root/operator-settings.ts";
import { type Assets, ensureVmm, type Progress, setup } from "./setup/index.ts";

export interface UpOptions {
  home: string;
  port?: number;
  nodes?: number;
  rotateSecretsKey?: boolean;
  /** A home that is running is then no error. */
  ifDown?: boolean;
  /** Replaces the services of a home that is running, and leaves its VMs and gateways. */
  upgrade?: boolean;
  progress: Progress;
  /** Runs the part that must clean up after an interrupt. Set-up needs no such care. */
  interruptible(work: (signal: AbortSignal) => Promise<void>): Promise<void>;
}

/** Installs, builds and downloads what is missing. */
export async function prepare(progress: Progress): Promise<{ assets: Assets; vmm: VmmChoice }> {
  checkHost();
  const assets = await setup({ progress });
  const vmm = await ensureVmm({ progress });
  progress(vmm.summary);
  return { assets, vmm };
}

/** Returns once a sandbox can be created. */
export async function up({ home, ifDown, progress, interruptible, ...choices }: UpOptions): Promise<void> {
  const layout = layoutOf(home);
  const run = readRun(layout);
  const given = settingsIn(process.env);
  if (choices.upgrade) {
    if (!run)
      throw new PaddockError("not_running", `Paddock is not running in ${home}; \`paddock up\` upgrades it too`);
    checkSettingsKept(run, process.env);
    choices.port = Number(new URL(run.url).port);
  } else if (isUp(run)) {
    if (!ifDown || choices.rotateSecretsKey) throw alreadyRunning(run);
    return progress(`Paddock is running at ${run.url}`);
  }
  const { assets, vmm } = await prepare(progress);
  try {
    mkdirSync(home, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new PaddockError("invalid_argument", `cannot make the home (${messageOf(error)}); set another PADDOCK_HOME`);
  }
  progress(`${choices.upgrade ? "Upgrading" : "Starting"} Paddock in ${home}`);
  const env = { ...given, ...vmm.env };
  await interruptible((signal) =>
    askRoot({ action: "up", home, assets, env, given: Object.keys(given), ...choices }, signal),
  );
  progress(`Paddock is running at ${readRun(layout)?.url}`);
  for (const { id, state, failedChecks } of await createPaddock(homeEndpoint(home)).nodes.list()) {
    if (state === "unfit")
      progress(`${id} takes no sandbox, because it fails these checks: ${failedChecks.join(", ")}`);
    if (state === "draining") progress(`${id} takes no sandbox until \`paddock node undrain ${id}\``);
  }
}
