import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PaddockError } from "#errors";

export interface Cluster {
  /** The text of its file of keys. */
  keys: string;
  storeKey: string;
  /** The snapshot store's settings, as its unit reads them, and over them the caller's own. */
  env: NodeJS.ProcessEnv;
}

export function readCluster(dir: string): Cluster {
  const read = (name: string): string => (existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8") : "");
  const lines = ["snapshot-store.env", "snapshot-store.local.env"].flatMap((name) => read(name).split("\n"));
  const settings = lines.flatMap((line) => {
    const [, name, value = ""] = /^(\w+)=(.*)$/.exec(line) ?? [];
    return name ? [[name, value.replace(/^(["'])(.*)\1$/, "$2")]] : [];
  });
  const env: NodeJS.ProcessEnv = { ...Object.fromEntries(settings), ...process.env };
  const keys = read("cluster.json");
  if (!keys || !env.PADDOCK_STORE_KEY) {
    throw new PaddockError("invalid_argument", `${dir} is not a folder that \`paddock cluster init\` wrote`);
  }
  return { keys, storeKey: env.PADDOCK_STORE_KEY, env };
}
