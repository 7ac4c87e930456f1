import { readFile } from "node:fs/promises";
import { PaddockError } from "#errors";

export const controllers = ["cpu", "memory", "pids"] as const;
export type Controller = (typeof controllers)[number];

export interface CgroupLimits {
  /** May be a fraction. */
  cpus: number;
  memoryMib: number;
  /** Processes and threads together. */
  tasks: number;
}

/** Where each controller is mounted. In version 2 they share one folder. */
export interface Hierarchy {
  version: 1 | 2;
  roots: Record<Controller, string>;
}

export async function findHierarchy(): Promise<Hierarchy> {
  const mounts = (await readFile("/proc/self/mounts", "utf8")).split("\n").map((line) => line.split(" "));
  const [cpu, memory, pids] = controllers.map(
    (name) => mounts.find(([, , type, flags]) => type === "cgroup" && flags?.split(",").includes(name))?.[1],
  );
  if (cpu && memory && pids) return { version: 1, roots: { cpu, memory, pids } };

  const root = mounts.find(([, , type]) => type === "cgroup2")?.[1];
  const offered = root ? (await readFile(`${root}/cgroup.controllers`, "utf8")).split(/\s/) : [];
  if (root && controllers.every((name) => offered.includes(name))) {
    return { version: 2, roots: { cpu: root, memory: root, pids: root } };
  }
  throw new PaddockError(
    "unsupported_host",
    "the cpu, memory and pids cgroup controllers are not all mounted; mount cgroup2 at /sys/fs/cgroup",
  );
}

export interface LimitFile {
  controller: Controller;
  name: string;
  value: string;
  /** Absent on a kernel that does not count swap. */
  optional?: boolean;
}

const periodMicros = 100_000;

/** In the order in which they must be written. */
export function limitFiles(version: 1 | 2, limits: CgroupLimits): LimitFile[] {
  const quota = Math.round(limits.cpus * periodMicros);
  const bytes = String(limits.memoryMib * 2 ** 20);
  const tasks: LimitFile = { controller: "pids", name: "pids.max", value: String(limits.tasks) };
  if (version === 2) {
    return [
      { controller: "cpu", name: "cpu.max", value: `${quota} ${periodMicros}` },
      { controller: "memory", name: "memory.max", value: bytes },
      { controller: "memory", name: "memory.swap.max", value: "0", optional: true },
      tasks,
    ];
  }
  return [
    { controller: "cpu", name: "cpu.cfs_period_us", value: String(periodMicros) },
    { controller: "cpu", name: "cpu.cfs_quota_us", value: String(quota) },
    { controller: "memory", name: "memory.limit_in_bytes", value: bytes },
    { controller: "memory", name: "memory.memsw.limit_in_bytes", value: bytes, optional: true },
    tasks,
  ];
}
