import { get } from "node:http";
import { measureDisk } from "#service";
import { startsAtBoot } from "./boot/boot-paths.ts";
import { readChildren } from "./home/children-file.ts";
import { layoutOf } from "./home/layout.ts";
import { isAlive, type ProcessId } from "./home/process-id.ts";
import { isUp, readRun } from "./home/run-file.ts";

export interface ServiceStatus {
  name: string;
  /** Null while it is not running. */
  pid: number | null;
  state: "running" | "starting" | "down";
  restarts: number;
}

export interface Status {
  home: string;
  /** "crashed": the supervisor or the node-managers' keeper is gone, and the home still holds its resources. */
  state: "running" | "degraded" | "crashed" | "down";
  url: string | null;
  /** Whether systemd starts it at boot. */
  atBoot: boolean;
  services: ServiceStatus[];
  /** Present while the home runs on a disk that is down to its reserve. It needs no service to be up. */
  diskFull?: { freeMib: number };
}

export async function readStatus(home: string): Promise<Status> {
  const layout = layoutOf(home);
  const run = readRun(layout);
  const atBoot = startsAtBoot(layout);
  if (!run) return { home: layout.home, state: "down", url: null, atBoot, services: [] };
  const describe = async (name: string, id: ProcessId | undefined, restarts = 0): Promise<ServiceStatus> => {
    if (!isAlive(id)) return { name, pid: null, state: "down", restarts };
    const ready = !Object.hasOwn(run.healthPorts, name) || (await isHealthy(run.healthPorts[name]));
    return { name, pid: id.pid, state: ready ? "running" : "starting", restarts };
  };
  const children = (logDir: string): Promise<ServiceStatus>[] =>
    readChildren(logDir).map((child) => describe(child.name, child.process, child.deaths));
  const services = await Promise.all([
    ...children(layout.state.serviceLogs),
    ...children(layout.state.nodeLogs),
    describe("supervisor", run.supervisor),
    describe("node-manager-keeper", run.keeper),
  ]);
  const whole = services.every((service) => service.state === "running");
  const state = isUp(run) ? (whole ? "running" : "degraded") : "crashed";
  // The home may have been deleted.
  const disk = await measureDisk(layout.home).catch(() => undefined);
  const full = disk && disk.spareBytes < 0 && { diskFull: { freeMib: Math.floor(disk.freeBytes / 2 ** 20) } };
  return { home: layout.home, state, url: run.url, atBoot, services, ...full };
}

export function isHealthy(port: number | undefined): Promise<boolean> {
  return new Promise((resolve) => {
    get({ host: "127.0.0.1", port, path: "/healthz", agent: false, signal: AbortSignal.timeout(3000) }, (response) => {
      resolve(response.resume().statusCode === 200);
    }).on("error", () => resolve(false));
  });
}
