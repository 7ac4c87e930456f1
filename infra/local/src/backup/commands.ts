import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { askRoot } from "../ask-root.ts";
import { binDir } from "../bin-dir.ts";
import { writeJson } from "../home/files.ts";
import { layoutOf } from "../home/layout.ts";
import { isUp, readRun } from "../home/run-file.ts";
import { checkHost } from "../host.ts";
import { checkSettingsKept, settingsIn } from "../root/operator-settings.ts";
import { type Progress, setup } from "../setup/index.ts";
import { readCluster } from "./cluster.ts";
import { backupFiles, checkKey, FORMAT, keyCheckOf, type Manifest, readManifest } from "./folder.ts";
import type { Outcome } from "./jobs.ts";
import { runJob } from "./run-job.ts";

interface Target {
  home: string;
  /** The folder of `paddock cluster init`. With it, the home plays no part. */
  cluster?: string;
  progress: Progress;
  signal: AbortSignal;
}

const worker = (): string[] => [process.execPath, join(binDir(), "backup.mjs")];

/** Makes the folder `path`, and removes it again if the backup fails. */
export async function backUp(path: string, options: Target & { withSnapshots: boolean }): Promise<Outcome> {
  const { cluster, withSnapshots, signal } = options;
  const dir = resolve(path);
  const { manifest: manifestPath, ...files } = backupFiles(dir);
  const time = new Date().toISOString();
  const source = cluster === undefined ? undefined : readCluster(cluster);
  try {
    mkdirSync(dir, { mode: 0o700 });
  } catch (cause) {
    throw new PaddockError("invalid_argument", `cannot make the backup's folder (${messageOf(cause)}); name a new one`);
  }
  try {
    // Made here, so that they are the caller's and not root's.
    for (const file of Object.values(files)) writeFileSync(file, "", { mode: 0o600 });
    if (source) writeFileSync(files.keys, source.keys, { flush: true });
    const outcome = source
      ? await runJob({ kind: "back-up", withSnapshots }, { argv: worker(), env: source.env, dir, signal })
      : await backUpHome(dir, options);
    const manifest: Manifest = {
      ...{ version: FORMAT, time, kind: source ? "cluster" : "home" },
      keyCheck: keyCheckOf(source?.storeKey ?? JSON.parse(readFileSync(files.keys, "utf8")).storeKey),
      snapshots: withSnapshots ? outcome.snapshots - outcome.missing.length : 0,
    };
    writeJson(manifestPath, manifest, { mode: 0o600, sync: true });
    return outcome;
  } catch (error) {
    rmSync(dir, { recursive: true, force: true });
    throw error;
  }
}

function backUpHome(
  dir: string,
  { home, withSnapshots, signal }: Target & { withSnapshots: boolean },
): Promise<Outcome> {
  const run = readRun(layoutOf(home));
  if (!isUp(run)) throw new PaddockError("not_running", `Paddock is not running in ${home}; run \`paddock up\` first`);
  checkSettingsKept(
    { ...run, settings: run.settings?.filter((name) => /^PADDOCK_(S3_|STORE_DIR)/.test(name)) },
    process.env,
  );
  return askRoot({ action: "back-up", home, dir, withSnapshots, env: settingsIn(process.env) }, signal);
}

/** With no `path`, a cluster's database has been put back by other means. */
export async function restore(path: string | undefined, { home, cluster, progress, signal }: Target): Promise<Outcome> {
  const dir = path === undefined ? undefined : resolve(path);
  const manifest = dir === undefined ? undefined : readManifest(dir);
  if (cluster !== undefined) {
    const { env, storeKey } = readCluster(cluster);
    if (manifest) checkKey(manifest, storeKey);
    return runJob({ kind: "restore-cluster", inPlace: !manifest }, { argv: worker(), env, dir, signal });
  }
  if (dir === undefined || manifest?.kind !== "home") {
    throw new PaddockError("invalid_argument", "that is for a cluster; name its folder with --cluster");
  }
  checkHost();
  const assets = await setup({ progress });
  mkdirSync(home, { recursive: true, mode: 0o700 });
  return askRoot({ action: "restore", home, dir, assets, env: settingsIn(process.env) }, signal);
}
