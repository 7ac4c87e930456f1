import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { messageOf, PaddockError } from "#errors";
import { readClusterKeys } from "../cluster/keys.ts";

export interface Cluster {
  /** The text of its file of keys. */
  keys: string;
  storeKey: string;
  /** The snapshot store's settings, as its unit reads them. The caller's own count only for what these leave unset. */
  env: NodeJS.ProcessEnv;
}

export function readCluster(dir: string): Cluster {
  function read(name: string): string {
    try {
      return readFileSync(join(dir, name), "utf8");
    } catch (cause) {
      const message = `cannot use ${dir} as the folder of \`paddock cluster init\`: ${messageOf(cause)}`;
      throw new PaddockError("invalid_argument", message);
    }
  }
  const local = "snapshot-store.local.env";
  const settings = [read("snapshot-store.env"), existsSync(join(dir, local)) ? read(local) : ""].map(parseEnv);
  const env = Object.assign({}, process.env, ...settings);
  return { keys: read("cluster.json"), storeKey: readClusterKeys(dir).storeKey, env };
}
