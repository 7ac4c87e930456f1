import { PaddockError } from "#errors";
import { signalStatus } from "./exit-status.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
// One Ctrl-C arrives twice under npx: from the terminal, and again from npm.
const ECHO_MS = 250;

type Handler = (signal: NodeJS.Signals) => void;

const handlers: Handler[] = [];
let last = { signal: "", at: 0 };

function dispatch(signal: NodeJS.Signals): void {
  const echo = signal === last.signal && performance.now() - last.at < ECHO_MS;
  last = { signal, at: performance.now() };
  if (echo) return;
  const handler = handlers.at(-1);
  if (handler) handler(signal);
  else process.exit(signalStatus(signal));
}

// A reader that has left, as in `paddock events | head`, is a SIGPIPE to any other program.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => dispatch("SIGPIPE"));

/** While `work` runs, `handler` gets the signals that would end this process. */
export async function handlingSignals<T>(handler: Handler, work: () => Promise<T>): Promise<T> {
  for (const signal of SIGNALS) process.off(signal, dispatch).on(signal, dispatch);
  handlers.push(handler);
  try {
    return await work();
  } finally {
    handlers.pop();
  }
}

/** The first signal aborts `work`, so that it can clean up. The second ends this process. */
export function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const interrupt: Handler = (signal) => {
    if (controller.signal.aborted && signal !== "SIGPIPE") process.exit(signalStatus(signal));
    process.exitCode = signalStatus(signal);
    controller.abort(new PaddockError("canceled", `interrupted by ${signal}`));
  };
  return handlingSignals(interrupt, () => work(controller.signal));
}
