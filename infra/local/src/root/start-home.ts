import { spawn } from "node:child_process";
import { closeSync, lstatSync, mkdirSync, openSync, rmSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import { messageOf, PaddockError, toPaddockError } from "#errors";
import { endpointFile } from "#sdk";
import { freePorts } from "#servers";
import type { UpRequest } from "../ask-root.ts";
import { writeJson } from "../home/files.ts";
import { type Layout, layoutOf } from "../home/layout.ts";
import { identify, type ProcessId } from "../home/process-id.ts";
import { alreadyRunning, isUp, RUN_VERSION, type Run, readRun, writeRun } from "../home/run-file.ts";
import { claimApiPort, claimUids } from "./claims.ts";
import { endProcesses } from "./end-processes.ts";
import { writeTargets } from "./metrics-targets.ts";
import {
  checkTrusted,
  lockHome,
  makeFolders,
  markHomeFormat,
  newApiKey,
  randomHex,
  readHomeFile,
  writeHomeFile,
} from "./open-home.ts";
import { type KeeperPlan, makePlan } from "./plan.ts";
import { prepareRunDir } from "./run-dir.ts";
import { releaseHome, rememberNodes } from "./stop-home.ts";
import { isRefused, waitForNodes, waitForServices } from "./wait-until-ready.ts";

// Long enough for the store's first copy of the base template on a slow disk.
const START_TIMEOUT_MS = 300_000;

/** Starts a home. After a crash, and for an upgrade, it starts the services again around the VMs that still run. */
export async function startHome(request: UpRequest, signal: AbortSignal): Promise<void> {
  const layout = layoutOf(request.home);
  checkTrusted(layout, request.assets.account);
  lockHome(layout);
  const earlier = readRun(layout);
  if (isUp(earlier) && !request.upgrade) throw alreadyRunning(earlier);
  // A home that this release cannot open keeps the services that it has.
  if (earlier) readHomeFile(layout);
  try {
    if (earlier) await endProcesses(layout, earlier);
    await start(layout, request, signal);
  } catch (cause) {
    const error = toPaddockError(signal.aborted ? signal.reason : cause);
    // VMs that ran before are not this attempt's to end.
    await (earlier ? endProcesses(layout, readRun(layout) ?? earlier) : releaseHome(layout)).catch((second) => {
      throw new PaddockError(error.code, `${error.message}\nCleaning up failed too: ${messageOf(second)}`);
    });
    throw error;
  }
}

/** The home's API key is replaced if it has been revoked, so root can never be locked out. */
async function start(layout: Layout, request: UpRequest, signal: AbortSignal, keyIsNew = false): Promise<void> {
  const { assets, env } = request;
  const patience = {
    signal,
    deadline: performance.now() + START_TIMEOUT_MS * Math.max(1, Number(env.PADDOCK_DEADLINE_SCALE ?? 1)),
  };
  const keys = readHomeFile(layout);
  markHomeFormat(layout, keys);
  if (request.rotateSecretsKey || keys.secretsKeys.length === 0) {
    keys.secretsKeys.unshift(randomHex(32));
    writeHomeFile(layout, keys);
  }
  const count = request.nodes ?? keys.nodes;
  const host = env.PADDOCK_API_HOST ?? "127.0.0.1";
  mkdirSync(layout.runDir, { recursive: true });
  const apiPort = await claimApiPort(layout.id, host, request.port);
  makeFolders(layout, assets.account);
  const reachable = await prepareRunDir(layout, assets);

  const memoryMib = Math.floor(totalmem() / 2 ** 20 / count);
  const nodeIds = Array.from({ length: count }, (_, index) => `node-${index + 1}`);
  const nodes = nodeIds.map((id) => ({ id, uidBase: claimUids(layout.id, id), memoryMib }));
  const ports = (await freePorts(24 + 2 * count)).filter((port) => port !== apiPort);
  const plan = makePlan({ layout, keys, assets, reachable, env, apiPort, nodes, nextPort: () => ports.pop() ?? 0 });
  const run: Run = {
    version: RUN_VERSION,
    home: layout.home,
    url: urlOf(host, apiPort),
    healthPorts: plan.healthPorts,
    settings: request.given,
  };
  writeTargets(layout, plan);
  const { bin, data, serviceLogs, nodeLogs } = layout.mounted;
  for (const logDir of [serviceLogs, nodeLogs]) rmSync(join(logDir, "children.json"), { force: true });

  const { uid, gid } = assets.account;
  const asAccount = ["setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--clear-groups", "--no-new-privs"];
  const supervisor = [...asAccount, reachable.node, join(bin, "supervisor.mjs")];
  run.supervisor = launch(supervisor, { cwd: data, plan: plan.supervisor, log: join(nodeLogs, "supervisor.log") });
  writeRun(layout, run);
  await waitForServices(layout, run, plan.supervisor, patience);
  const endpoint = { url: run.url, apiKey: keys.apiKey };
  if (!keyIsNew && (await isRefused(endpoint, signal))) {
    await endProcesses(layout, run);
    writeHomeFile(layout, { ...keys, apiKey: newApiKey() });
    return start(layout, { ...request, rotateSecretsKey: false }, signal, true);
  }

  rememberNodes(
    layout,
    plan.keeper.programs.map((program) => program.env),
  );
  for (const id of nodeIds) mkdirSync(join(layout.mounted.nodes, id), { recursive: true });
  const keeper = [reachable.node, join(bin, "node-manager-keeper.mjs")];
  run.keeper = launch(keeper, { cwd: "/", plan: plan.keeper, log: join(nodeLogs, "node-manager-keeper.log") });
  writeRun(layout, run);
  await waitForServices(layout, run, plan.keeper, patience);
  await waitForNodes(endpoint, nodeIds, patience);

  // A credential manager that is ready has encrypted everything with the first key.
  const secretsKeys = keys.secretsKeys.slice(0, 1);
  if (count !== keys.nodes || keys.secretsKeys.length > 1)
    writeHomeFile(layout, { ...keys, nodes: count, secretsKeys });
  writeJson(endpointFile(layout.home), { version: 1, ...endpoint }, { mode: 0o600, owner: lstatSync(layout.home) });
}

/** Starts a process that outlives this one. Its plan holds secrets, so it goes through a pipe. */
function launch(
  [program = "", ...args]: string[],
  options: { cwd: string; plan: KeeperPlan; log: string },
): ProcessId | undefined {
  const log = openSync(options.log, "w", 0o640);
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

function urlOf(host: string, port: number): string {
  if (host === "0.0.0.0" || host === "::") return `http://127.0.0.1:${port}`;
  return `http://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
