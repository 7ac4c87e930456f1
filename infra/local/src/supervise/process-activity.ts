import { readdirSync, readFileSync } from "node:fs";

export interface Activity {
  /** "runnable" means that a thread has a CPU or waits for one, and "in-io" that one waits for a disk or for swap. */
  state: "stopped" | "in-io" | "runnable" | "asleep";
  /** What all of its threads have used since its start. */
  cpuMs: number;
}

/** `USER_HZ` is 100 on every architecture that Paddock runs on. */
const TICK_MS = 10;

/** What the kernel says that a process is doing. Undefined if it has ended. */
export function readActivity(pid: number): Activity | undefined {
  const own = readStat(`/proc/${pid}`);
  if (!own) return undefined;
  const cpuMs = (Number(own[11]) + Number(own[12])) * TICK_MS;
  if (own[0] === "T") return { state: "stopped", cpuMs };
  const threads = orNone(() => readdirSync(`/proc/${pid}/task`)).map((id) => readStat(`/proc/${pid}/task/${id}`)?.[0]);
  return { state: threads.includes("D") ? "in-io" : threads.includes("R") ? "runnable" : "asleep", cpuMs };
}

/** The children of a process that has one thread. */
export function childrenOf(pid: number): number[] {
  return orNone(() => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? []).map(Number);
}

/** The fields after the program's name. */
function readStat(dir: string): string[] | undefined {
  try {
    const stat = readFileSync(`${dir}/stat`, "utf8");
    return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  } catch {
    return undefined;
  }
}

function orNone(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
