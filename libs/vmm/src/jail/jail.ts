import { rm } from "node:fs/promises";
import { PaddockError, toPaddockError } from "#errors";
import type { Cgroup } from "#host";

/** All that one VM has on the host, but for its namespace, which ends with its processes. */
export interface Jail {
  folder: string;
  cgroup: Cgroup;
}

export async function removeJail(jail: Jail): Promise<void> {
  await jail.cgroup.remove();
  // A grant that was on its way may write the watchdog's file once more.
  await rm(jail.folder, { recursive: true, force: true, maxRetries: 5 });
}

export function withConsole(error: unknown, context: string, tail: string): PaddockError {
  const { code, message } = toPaddockError(error, "vmm_failed");
  const full = /ENOSPC|No space left on device/.test(message);
  const ending = tail ? `The console ends with:\n${tail}` : "The console is empty.";
  return new PaddockError(full ? "disk_full" : code, `${context}: ${message}. ${ending}`, { cause: error });
}
