import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const CLI = fileURLToPath(new URL("../../../../dist/bin/paddock.mjs", import.meta.url));

/** The built CLI with a key. A call gives its standard output, and rejects unless it exits with 0. */
export function cliAs(url: string, key: { secret: string }): (...args: string[]) => Promise<string> {
  const env = { ...process.env, PADDOCK_URL: url, PADDOCK_API_KEY: key.secret };
  return async (...args) => (await promisify(execFile)(process.execPath, [CLI, ...args], { env })).stdout;
}
