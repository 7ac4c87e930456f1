import { join } from "node:path";
import { PaddockError } from "#errors";
import { chooseVmm, type VmmChoice } from "#vmm";
import { ensureEntry, entryDir, hasEntry, type Progress, withCacheLock } from "./cache.ts";
import { downloadRelease, PROGRAMS, releaseIn } from "./firecracker-release.ts";
import { findProgram, installPackages } from "./host-packages.ts";

export interface EnsureVmmOptions {
  /** Default: this process's. */
  env?: NodeJS.ProcessEnv;
  /** Default: nothing is shown. */
  progress?: Progress;
  /** False only looks, and fails with "setup_failed" where a download is needed. Default: true. */
  download?: boolean;
}

/** Chooses this machine's VMM, and downloads Firecracker if that is the choice and no setting names it. */
export function ensureVmm(options: EnsureVmmOptions = {}): Promise<VmmChoice> {
  return chooseVmm({ env: options.env ?? process.env, release: () => ensureFirecracker(options) });
}

/** The makers' release, whether or not this machine can run it. */
export async function ensureFirecracker(options: EnsureVmmOptions): Promise<{ firecracker: string; jailer: string }> {
  const { env = process.env, progress = () => {}, download = true } = options;
  const release = releaseIn(env);
  const dir = entryDir("firecracker", release);
  if (!hasEntry(dir, PROGRAMS)) {
    if (!download) throw new PaddockError("setup_failed", 'Firecracker is not downloaded yet; run "paddock setup"');
    progress(`Downloading Firecracker ${release.version}`);
    await withCacheLock(progress, async () => {
      await installPackages({ curl: () => findProgram("curl") }, progress);
      await ensureEntry(dir, PROGRAMS, (folders) => downloadRelease(release, folders));
    });
  }
  return { firecracker: join(dir, "firecracker"), jailer: join(dir, "jailer") };
}
