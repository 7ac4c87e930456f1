import { access, closeSync, openSync } from "node:fs";
import { PaddockError } from "#errors";
import { type RunOptions, run } from "./run.ts";
import { systemCall } from "./system-calls.ts";

/** A network namespace held by a descriptor. It ends with its last descriptor, socket and process. */
export interface NetworkNamespace {
  /** Names it to another program, for as long as it is open. */
  readonly path: string;
  /**
   * Runs synchronous code there: the sockets and processes that it makes stay in the namespace. Meanwhile the network
   * files below /proc/self show that namespace to every thread, so read those below /proc/thread-self.
   */
  enter<T>(action: () => T): T;
  run(program: string, args: readonly string[], options?: RunOptions): Promise<string>;
  /** Safe to repeat. */
  close(): void;
}

const cloneNewNet = 0x40000000;
const ownNamespace = "/proc/thread-self/ns/net";
let poolStarted = false;

export function createNamespace(): NetworkNamespace {
  return holding(
    andReturn(() => {
      systemCall("unshare", cloneNewNet);
      return openSync(ownNamespace, "r");
    }),
  );
}

export function namespaceOf(pid: number | "thread-self"): NetworkNamespace {
  return holding(openSync(`/proc/${pid}/ns/net`, "r"));
}

/** A change of network namespace moves only the calling thread, so nothing else runs before it is undone. */
function andReturn<T>(action: () => T): T {
  // Node starts its thread pool at the first use, and a new thread stays in the namespace of the one that started it.
  if (!poolStarted) access("/", () => {});
  poolStarted = true;
  const home = openSync(ownNamespace, "r");
  try {
    return action();
  } finally {
    systemCall("setns", home, cloneNewNet);
    closeSync(home);
  }
}

function holding(fd: number): NetworkNamespace {
  let closed = false;
  function enter<T>(action: () => T): T {
    if (closed) throw new PaddockError("sandbox_gone", "the sandbox's network has been removed");
    return andReturn(() => {
      systemCall("setns", fd, cloneNewNet);
      return action();
    });
  }
  return {
    path: `/proc/${process.pid}/fd/${fd}`,
    enter,
    run: async (program, args, options) => enter(() => run(program, args, options)),
    close(): void {
      if (!closed) closeSync(fd);
      closed = true;
    },
  };
}
