import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { identify, type ProcessId } from "../home/process-id.ts";
import type { KeeperPlan } from "./plan.ts";

/** Starts a process that outlives this one. Its plan holds secrets, so it goes through a pipe. */
export function launch(
  [program = "", ...args]: string[],
  options: { cwd: string; plan?: KeeperPlan; log: string; appends?: boolean },
): ProcessId | undefined {
  const log = openSync(options.log, options.appends ? "a" : "w", 0o640);
  const child = spawn(program, args, {
    cwd: options.cwd,
    env: { PATH: process.env.PATH },
    detached: true,
    stdio: ["pipe", log, log],
  });
  closeSync(log);
  child.on("error", () => {});
  child.stdin?.on("error", () => {}).end(JSON.stringify(options.plan));
  return identify(child.pid);
}
