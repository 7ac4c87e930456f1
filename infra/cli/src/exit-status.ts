import { constants } from "node:os";
import type { PaddockError } from "#errors";
import type { Exit } from "#sdk";

export const USAGE_STATUS = 2;
const TIMED_OUT = 124;
export const PADDOCK_FAILED = 125;
const NOT_FOUND = 127;

export function signalStatus(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

export function commandStatus(exit: Exit): number {
  return exit.timedOut ? TIMED_OUT : exit.exitCode;
}

/** Where the status is a guest command's, Paddock's own failures take the numbers that `timeout` and `env` use. */
export function failureStatus(error: PaddockError, command = ""): number {
  if (error.code === "canceled" && process.exitCode) return Number(process.exitCode);
  if (!["run", "exec", "attach", "shell"].includes(command)) return 1;
  return error.code === "program_not_found" ? NOT_FOUND : PADDOCK_FAILED;
}
