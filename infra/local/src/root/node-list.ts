import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeJson } from "../home/files.ts";
import type { Layout } from "../home/layout.ts";
import type { Env } from "./operator-settings.ts";

/** Notes, before they start, the settings of the nodes that `releaseHome` must release. */
export function rememberNodes(layout: Layout, nodes: Env[]): void {
  const earlier = readNodes(layout).filter((old) =>
    nodes.every((node) => node.PADDOCK_NODE_ID !== old.PADDOCK_NODE_ID),
  );
  writeJson(join(layout.runDir, "nodes.json"), [...nodes, ...earlier], { mode: 0o600 });
}

export function readNodes({ runDir }: Layout): Env[] {
  const path = join(runDir, "nodes.json");
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : [];
}
