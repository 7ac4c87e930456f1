import { join } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { type Account, ensureAccount, findAccount } from "./account.ts";
import { cacheDir, hasEntry, type Progress, withCacheLock } from "./cache.ts";
import {
  findPostgresBinDir,
  findProgram,
  installPackages,
  missingPackages,
  TO_BUILD_AGENT,
  TO_BUILD_IMAGES,
  TO_RUN,
} from "./host-packages.ts";
import {
  BASE_IMAGE,
  ensureImage,
  ensureScratch,
  IMAGE_FILES,
  type ImageRecipe,
  imageDir,
  scratchDir,
} from "./image.ts";
import { ensureInitramfs, INITRAMFS_FILE, initramfsDir } from "./initramfs.ts";
import { ensureKernel } from "./kernel.ts";
import { findKernelAge, KERNEL_FILES, kernelDir, MAX_AGE_DAYS, markReady, todaysKernelDir } from "./kernel-builds.ts";

/** All that an installation needs from outside its home. */
export interface Assets {
  kernelPath: string;
  initramfsPath: string;
  /** Holds `disk.ext4` and `template.json`. */
  baseTemplateDir: string;
  scratchTemplateDir: string;
  postgresBinDir: string;
  natsServerPath: string;
  account: Account;
}

export interface SetupOptions {
  /** Default: nothing is shown. */
  progress?: Progress;
}

/** Quick, and needs no network or root. Undefined if anything is missing or was built from other sources. */
export async function findAssets(): Promise<Assets | undefined> {
  if (process.platform !== "linux" || missingPackages(TO_RUN).length > 0) return undefined;
  const [postgresBinDir, natsServerPath, account] = [
    findPostgresBinDir(),
    findProgram("nats-server"),
    await findAccount(),
  ];
  if (!postgresBinDir || !natsServerPath || !account || !hasImages() || !hasAgent()) return undefined;
  if (!hasEntry(scratchDir(), IMAGE_FILES)) return undefined;
  return {
    kernelPath: join(kernelDir(), "vmlinux"),
    initramfsPath: join(initramfsDir(), INITRAMFS_FILE),
    baseTemplateDir: imageDir(BASE_IMAGE),
    scratchTemplateDir: scratchDir(),
    postgresBinDir,
    natsServerPath,
    account,
  };
}

/** Installs and builds what is missing. Safe to interrupt, to repeat and to run twice at once. */
export async function setup({ progress = () => {} }: SetupOptions = {}): Promise<Assets> {
  const found = await findAssets();
  if (found) return found;
  checkHost(progress);
  await withCacheLock(progress, async () => {
    await installPackages(
      { ...TO_RUN, ...(!hasImages() && TO_BUILD_IMAGES), ...(!hasAgent() && TO_BUILD_AGENT) },
      progress,
    );
    await ensureAccount(progress);
    await ensureKernel(progress);
    await ensureInitramfs(progress);
    await ensureImage(BASE_IMAGE, progress);
    await ensureScratch(progress);
  });
  const assets = await findAssets();
  if (assets) return assets;
  const missing = missingPackages(TO_RUN).join(", ") || "the cache";
  throw new PaddockError("setup_failed", `set-up finished, but ${missing} is incomplete; reinstall it and try again`);
}

/**
 * Builds a new kernel and base template beside those in the cache if they are too old, so that guests get Debian's
 * updates. If that fails, as with no network, the old ones stay in use.
 */
export async function updateImages({ progress = () => {} }: SetupOptions = {}): Promise<void> {
  const isStale = (): boolean => hasEntry(kernelDir(), KERNEL_FILES) && findKernelAge().days > MAX_AGE_DAYS;
  if (!isStale()) return;
  const { date } = findKernelAge();
  progress(`The guests' kernel and base template are from ${date}, so new ones are built`);
  checkHost(progress);
  await withCacheLock(progress, async () => {
    if (!isStale()) return;
    const kernel = todaysKernelDir();
    await installPackages({ ...TO_RUN, ...TO_BUILD_IMAGES, ...TO_BUILD_AGENT }, progress);
    await ensureKernel(progress, kernel);
    await ensureInitramfs(progress, kernel);
    await ensureImage(BASE_IMAGE, progress, kernel);
    await markReady(kernel);
  }).catch((error: unknown) =>
    progress(`Those from ${date} stay in use, because the update failed: ${messageOf(error)}`),
  );
}

/** Builds another template like `base` unless the cache has it, and returns its folder. */
export async function buildImage(recipe: ImageRecipe, { progress = () => {} }: SetupOptions = {}): Promise<string> {
  if (!hasEntry(imageDir(recipe), IMAGE_FILES)) {
    checkHost(progress);
    await withCacheLock(progress, async () => {
      await installPackages({ ...TO_RUN, ...TO_BUILD_IMAGES }, progress);
      await ensureKernel(progress);
      await ensureImage(recipe, progress);
    });
  }
  return imageDir(recipe);
}

function hasImages(): boolean {
  return hasEntry(kernelDir(), KERNEL_FILES) && hasEntry(imageDir(BASE_IMAGE), IMAGE_FILES);
}

function hasAgent(): boolean {
  return hasEntry(initramfsDir(), [INITRAMFS_FILE]);
}

function checkHost(progress: Progress): void {
  const remote = "or set PADDOCK_URL and PADDOCK_API_KEY to use Paddock on another machine";
  if (process.platform !== "linux" || process.arch !== "x64") {
    const host = `${process.platform} on ${process.arch}`;
    throw new PaddockError("unsupported_host", `sandboxes cannot run on ${host}; use Linux on x86-64, ${remote}`);
  }
  if (process.getuid?.() === 0) return;
  if (!findProgram("sudo")) {
    throw new PaddockError("unsupported_host", `set-up needs root and there is no sudo; run it as root, ${remote}`);
  }
  progress(`Using sudo to install packages and to fill ${cacheDir()}`);
}
