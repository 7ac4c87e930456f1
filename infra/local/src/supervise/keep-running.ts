import { type ChildProcess, spawn } from "node:child_process";
import { join } from "node:path";
import { type Child, writeChildren } from "../home/children-file.ts";
import { identify } from "../home/process-id.ts";
import { createLogFile } from "./log-file.ts";

export interface Program {
  name: string;
  argv: string[];
  env: Record<string, string>;
  /** It is also sent if this process dies. Default: "TERM". */
  stopSignal?: "TERM" | "INT";
}

export interface Kept {
  readonly child: Child;
  stop(): Promise<void>;
}

const FIRST_DELAY_MS = 100;
const MAX_DELAY_MS = 10_000;
const STABLE_AFTER_MS = 30_000;
const STOP_TIMEOUT_MS = 15_000;

/** The wait before a restart doubles while a program keeps dying young. */
export function nextDelayMs(lastDelayMs: number, livedMs: number): number {
  return livedMs >= STABLE_AFTER_MS
    ? FIRST_DELAY_MS
    : Math.min(Math.max(lastDelayMs * 2, FIRST_DELAY_MS), MAX_DELAY_MS);
}

/** Gives a function that starts a program and restarts it until it is stopped. Logs and pids go to `logDir`. */
export function createKeeper(logDir: string): (program: Program) => Kept {
  const children: Child[] = [];
  const publish = (): void => {
    try {
      writeChildren(logDir, children);
    } catch {
      // As with logs: a full disk must not stop the restarts.
    }
  };

  return ({ name, argv, env, stopSignal = "TERM" }) => {
    const log = createLogFile(join(logDir, `${name}.log`));
    const child: Child = { name, deaths: 0 };
    let current: ChildProcess | undefined;
    let ended: Promise<unknown>;
    let timer: NodeJS.Timeout | undefined;
    let delayMs = 0;
    let stopping = false;

    function start(): void {
      const startedAt = performance.now();
      const spawned = spawn("setpriv", ["--pdeathsig", stopSignal, ...argv], {
        env,
        stdio: ["ignore", "pipe", "pipe"],
      });
      spawned.stdout?.on("data", log);
      spawned.stderr?.on("data", log);
      current = spawned;
      child.process = identify(spawned.pid);
      publish();
      ended = new Promise<string>((resolve) => {
        spawned.once("exit", (status, signal) => resolve(signal ?? `status ${status}`));
        spawned.on("error", (error) => resolve(error.message));
      }).then((cause) => {
        current = child.process = undefined;
        if (!stopping) {
          child.deaths++;
          delayMs = nextDelayMs(delayMs, performance.now() - startedAt);
          const msg = `${name} ended with ${cause}; starting it again in ${delayMs} ms`;
          log(Buffer.from(`${JSON.stringify({ level: "warn", time: new Date(), service: "supervisor", msg })}\n`));
          timer = setTimeout(start, delayMs);
        }
        publish();
      });
    }

    children.push(child);
    start();
    return {
      child,
      async stop() {
        stopping = true;
        clearTimeout(timer);
        current?.kill(`SIG${stopSignal}`);
        const force = setTimeout(() => current?.kill("SIGKILL"), STOP_TIMEOUT_MS);
        await ended;
        clearTimeout(force);
      },
    };
  };
}
