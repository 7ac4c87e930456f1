import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { checkBinaries, type Programs } from "#vmm";
import { cacheDir, entryDir } from "./cache.ts";
import { makersUrl, type Release } from "./firecracker-release.ts";

/** The mirror is no part of the name, since the services that look for a release are not told where it came from. */
export function releaseDir({ version, sha256 }: Release): string {
  return entryDir("firecracker", { version, url: makersUrl(version), sha256 });
}

export function programsIn(dir: string): Programs {
  return { firecracker: join(dir, "firecracker"), jailer: join(dir, "jailer") };
}

/** Finds the latest download, by any version of Paddock, that still works and whose version is wanted. */
export async function findDownload(isWanted: (version: string) => boolean): Promise<Programs | undefined> {
  const names = (await readdir(cacheDir()).catch(() => [])).filter((name) => /^firecracker-[0-9a-f]{16}$/.test(name));
  const dirs = names.map((name) => join(cacheDir(), name));
  const entries = await Promise.all(dirs.map(async (dir) => ({ dir, timeMs: (await stat(dir)).mtimeMs })));
  for (const { dir } of entries.sort((a, b) => b.timeMs - a.timeMs)) {
    const found = await checkBinaries(programsIn(dir)).catch(() => undefined);
    if (found && isWanted(found.version)) return programsIn(dir);
  }
  return undefined;
}
