import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { PaddockError } from "#errors";
import { findPostgres, findProgram } from "#servers";

export function dumpDatabase(url: string, toFd: number): Promise<void> {
  return runTool("pg_dump", url, ["--format=custom", "--no-unlogged-table-data"], ["ignore", toFd]);
}

/** All or nothing. `--clean` is for the subscribers' schemas, which may be there already, and empty. */
export function loadDatabase(url: string, fromFd: number): Promise<void> {
  return runTool("pg_restore", url, ["--single-transaction", "--clean", "--if-exists"], [fromFd, "ignore"]);
}

async function runTool(name: string, url: string, args: string[], stdio: (number | "ignore")[]): Promise<void> {
  const program = findProgram(name, [findPostgres() ?? []].flat());
  if (!program) throw new PaddockError("setup_failed", `${name} is not installed; install postgresql-client`);
  // Anyone can read a command line.
  const env = { ...process.env, PGPASSWORD: decodeURIComponent(new URL(url).password), PGCONNECT_TIMEOUT: "10" };
  const target = `--dbname=${Object.assign(new URL(url), { password: "" }).href}`;
  const child = spawn(program, [...args, "--no-password", target], { env, stdio: [...stdio, "pipe"] });
  const [printed, [status]] = await Promise.all([text(child.stderr as Readable), once(child, "close")]);
  if (status !== 0) throw new PaddockError("setup_failed", `${name} failed: ${printed.trim().slice(-2000)}`);
}
