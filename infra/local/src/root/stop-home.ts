import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf, PaddockError } from "#errors";
import { binDir } from "../bin-dir.ts";
import { writeJson } from "../home/files.ts";
import { type Layout, layoutOf } from "../home/layout.ts";
import { readRun } from "../home/run-file.ts";
import { releaseClaims } from "./claims.ts";
import { endProcesses } from "./end-processes.ts";
import { removeTargets } from "./metrics-targets.ts";
import { lockHome } from "./open-home.ts";
import type { Env } from "./operator-settings.ts";
import { removeRunDir } from "./run-dir.ts";

const RELEASE_TIMEOUT_MS = 120_000;

export async function stopHome(home: string): Promise<void> {
  const layout = layoutOf(home);
  if (existsSync(layout.state.lock)) lockHome(layout);
  await releaseHome(layout);
}

/** Gives back all that the home holds of the machine. Safe to repeat; if a node fails, a later call can finish. */
export async function releaseHome(layout: Layout): Promise<void> {
  const run = readRun(layout);
  if (run) await endProcesses(layout, run);
  removeTargets(layout);
  const results = await Promise.allSettled(readNodes(layout).map(releaseNode));
  for (const result of results) if (result.status === "rejected") throw result.reason;
  releaseClaims(layout.id);
  await removeRunDir(layout);
}

/** Notes, before they start, the settings of the nodes that `releaseHome` must release. */
export function rememberNodes(layout: Layout, nodes: Env[]): void {
  const earlier = readNodes(layout).filter((old) =>
    nodes.every((node) => node.PADDOCK_NODE_ID !== old.PADDOCK_NODE_ID),
  );
  writeJson(join(layout.runDir, "nodes.json"), [...nodes, ...earlier], { mode: 0o600 });
}

function readNodes({ runDir }: Layout): Env[] {
  const path = join(runDir, "nodes.json");
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : [];
}

async function releaseNode(env: Env): Promise<void> {
  // The bundle beside this one, since the home's copy may have been deleted with the home.
  const bundle = join(binDir(), "node-manager.mjs");
  try {
    await promisify(execFile)(process.execPath, [bundle, "--release"], { env, timeout: RELEASE_TIMEOUT_MS });
  } catch (error) {
    const printed = `${(error as { stdout?: string }).stdout ?? ""}${messageOf(error)}`.slice(-2000);
    throw new PaddockError(
      "internal",
      `could not release ${env.PADDOCK_NODE_ID}; try \`paddock down\` again:\n${printed}`,
    );
  }
}
