import { setTimeout as sleep } from "node:timers/promises";
import { hasEmptyingStalled } from "#domain";
import type { Logger } from "#service";

export interface Shutdown {
  /** While it is true, the scheduler suspends the node's sandboxes and places none on it. */
  readonly hasBegun: boolean;
  /** Notes that the scheduler has recorded a heartbeat, and what that said of the node's uploads. */
  heard(msSinceUpload?: number): void;
  /** Resolves once the node has no sandbox left, or waiting longer would not help. */
  run(): Promise<void>;
}

const POLL_MS = 250;
/** The machine's shutdown waits this long for a control plane that does not answer. */
const SILENCE_MS = 60_000;

/** Has a node's sandboxes suspended before its machine shuts down. */
export function createShutdown(parts: { countSandboxes(): number; log: Logger }): Shutdown {
  const { countSandboxes, log } = parts;
  let hasBegun = false;
  let silentMs = 0;
  let msSinceUpload: number | undefined;
  return {
    get hasBegun() {
      return hasBegun;
    },
    heard(sinceUpload) {
      silentMs = 0;
      msSinceUpload = sinceUpload;
    },
    async run() {
      hasBegun = true;
      log.info({ sandboxes: countSandboxes() }, "the machine shuts down, so its sandboxes are suspended");
      let [fewest, stalledMs] = [countSandboxes(), 0];
      while (countSandboxes() > 0 && silentMs < SILENCE_MS && !hasEmptyingStalled(stalledMs, msSinceUpload)) {
        await sleep(POLL_MS);
        silentMs += POLL_MS;
        stalledMs = countSandboxes() < fewest ? 0 : stalledMs + POLL_MS;
        fewest = Math.min(fewest, countSandboxes());
      }
      const left = countSandboxes();
      if (left > 0) log.error({ sandboxes: left }, "some sandboxes were not suspended, and will lose their memory");
    },
  };
}
