import { readFile } from "node:fs/promises";
import { runProgram } from "./run-program.ts";

/**
 * Saves a file of at most 256 MiB at `path`, and returns its bytes. Unlike Node 20's `fetch`, curl follows the proxy
 * variables. A transfer that stalls for a minute fails.
 */
export async function download(url: string, path: string): Promise<Buffer> {
  const limits = ["--max-filesize", "256M", "--connect-timeout", "30", "--speed-limit", "1", "--speed-time", "60"];
  await runProgram(["curl", "-qfsSL", "--proto-redir", "=https", ...limits, "-o", path, url]);
  return readFile(path);
}
