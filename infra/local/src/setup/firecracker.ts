import { PaddockError } from "#errors";
import { chooseVmm, type Programs, seriesOf, type VmmChoice } from "#vmm";
import { ensureEntry, hasEntry, type Progress, withCacheLock } from "./cache.ts";
import { findDownload, programsIn, releaseDir } from "./firecracker-cache.ts";
import { downloadRelease, PROGRAMS, previousReleaseIn, type Release, releaseIn } from "./firecracker-release.ts";
import { installPackages } from "./host-packages.ts";
import { needsOf, TO_DOWNLOAD } from "./requirements.ts";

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
  const { env = process.env } = options;
  return chooseVmm({
    env,
    release: () => ensureRelease(releaseIn(env), options),
    previousRelease: (current) => ensurePrevious(current, options),
  });
}

/** Gets the makers' release, and the previous one that a setting asks for, whether or not this machine can run them. */
export async function ensureFirecracker(options: EnsureVmmOptions): Promise<void> {
  const release = releaseIn(options.env ?? process.env);
  await ensurePrevious(release.version, options);
  await ensureRelease(release, options);
}

/**
 * Gives the release that this machine ran before `current`, so that an upgrade strands no suspended sandbox. A new
 * machine has none in its cache, and downloads one only if a setting asks for it.
 */
export async function ensurePrevious(current: string, options: EnsureVmmOptions): Promise<Programs | undefined> {
  const release = previousReleaseIn(options.env ?? process.env);
  if (release === "none") return undefined;
  return release ? ensureRelease(release, options) : findDownload((other) => seriesOf(other) !== seriesOf(current));
}

export async function ensureRelease(release: Release, options: EnsureVmmOptions): Promise<Programs> {
  const { progress = () => {}, download = true } = options;
  const { version, sha256 } = release;
  const dir = releaseDir(release);
  if (hasEntry(dir, PROGRAMS)) return programsIn(dir);
  // Set-up may have been given a hash that a service is not.
  const found = sha256 === undefined ? await findDownload((other) => other === version) : undefined;
  if (found) return found;
  if (!download) {
    const advice = 'run "paddock setup" with the same PADDOCK_FIRECRACKER_VERSION and PADDOCK_FIRECRACKER_SHA256';
    throw new PaddockError("setup_failed", `Firecracker ${version} is not downloaded yet; ${advice}`);
  }
  progress(`Downloading Firecracker ${version}`);
  await withCacheLock(progress, async () => {
    await installPackages(needsOf(TO_DOWNLOAD), progress);
    await ensureEntry(dir, PROGRAMS, (folders) => downloadRelease(release, folders));
  });
  return programsIn(dir);
}
