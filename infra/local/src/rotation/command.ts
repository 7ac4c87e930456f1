import { askRoot } from "../ask-root.ts";
import { jobProgram } from "../backup/run-job.ts";
import { checkHost } from "../host.ts";
import { type Progress, setup } from "../setup/index.ts";
import { rotateCluster } from "./cluster.ts";
import type { Rotated } from "./rotate-database.ts";

/** Gives nothing if it has only finished the files of an interrupted rotation. With `cluster`, the home plays no part. */
export async function rotateKeys(options: {
  home: string;
  cluster?: string;
  progress: Progress;
  signal: AbortSignal;
}): Promise<Rotated | undefined> {
  const { home, cluster, progress, signal } = options;
  if (cluster !== undefined) return rotateCluster(cluster, { argv: jobProgram(), signal });
  checkHost();
  return askRoot({ action: "rotate-keys", home, assets: await setup({ progress }) }, signal);
}
