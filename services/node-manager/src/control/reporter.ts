import { setTimeout as sleep } from "node:timers/promises";
import { type Bus, subjects } from "#bus";
import { errorOf } from "#domain";
import { PaddockError } from "#errors";
import type { EnvironmentResponse, Report } from "#proto/node/v1/control_pb";
import type { Logger } from "#service";

/** What a sandbox's work says to the scheduler, and asks of it. */
export interface Reporter {
  /** Sends in the background. If the bus stays down it gives up, since a reconnect has everything asked again. */
  report(report: Report): void;
  environment(sandboxId: string, epoch: number): Promise<EnvironmentResponse>;
}

const ATTEMPTS = 20;
const RETRY_MS = 500;

export function createReporter(parts: { bus: Bus; nodeId: string; log: Logger; signal: AbortSignal }): Reporter {
  const { bus, nodeId, log, signal } = parts;

  async function persist<T>(send: () => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await send();
      } catch (cause) {
        if (attempt === ATTEMPTS) throw new PaddockError("unavailable", "the scheduler does not answer", { cause });
        await sleep(RETRY_MS, undefined, { signal });
      }
    }
  }

  return {
    report(report) {
      persist(() => bus.publish(subjects.reports(nodeId), report)).catch((err: unknown) => {
        if (!signal.aborted) log.warn({ err, sandboxId: report.sandboxId }, "a report was not sent");
      });
    },
    async environment(sandboxId, epoch) {
      const reply = await persist(() => bus.request(subjects.environment(nodeId), { sandboxId, epoch }));
      if (reply.failure) throw errorOf(reply.failure);
      return reply;
    },
  };
}
