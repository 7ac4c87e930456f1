import { readFileSync } from "node:fs";

/** A pid is used again sooner or later; with its start time it names one process for good. */
export interface ProcessId {
  pid: number;
  started: string;
}

/** Nothing, if the process has ended. */
export function identify(pid: number | undefined): ProcessId | undefined {
  if (pid === undefined) return undefined;
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    // The first thread of a process is a zombie while the others are still closing its files.
    const ended = fields[0] === "Z" && Number(fields[17]) <= 1;
    return ended ? undefined : { pid, started: fields[19] ?? "" };
  } catch {
    return undefined;
  }
}

export function isAlive(id: ProcessId | undefined): id is ProcessId {
  return id !== undefined && identify(id.pid)?.started === id.started;
}
