import { type Bus, subjects } from "#bus";
import { errorOf } from "#domain";
import { PaddockError } from "#errors";
import type { EnvironmentResponse, Report } from "#proto/node/v1/control_pb";
import { type Logger, retry } from "#service";

/** What a sandbox's work says to the scheduler, and asks of it. */
export interface Reporter {
  /** Sends in the background. If the bus stays down it gives up, since a reconnect has everything asked again. */
  report(report: Report): void;
  /** Asks again and again until a scheduler answers, or `signal` aborts. */
  environment(sandboxId: string, epoch: number, signal: AbortSignal): Promise<EnvironmentResponse>;
}

const REPORT_ATTEMPTS = 20;

export function createReporter(parts: { bus: Bus; nodeId: string; log: Logger; signal: AbortSignal }): Reporter {
  const { bus, nodeId, log, signal } = parts;

  return {
    report(report) {
      const shouldRetry = (_: unknown, failures: number): boolean => failures < REPORT_ATTEMPTS;
      retry({ signal, shouldRetry }, () => bus.publish(subjects.reports(nodeId), report)).catch((err: unknown) => {
        if (!signal.aborted) log.warn({ err, sandboxId: report.sandboxId }, "a report was not sent");
      });
    },
    async environment(sandboxId, epoch, stepSignal) {
      const reply = await retry({ signal: stepSignal }, () =>
        bus.request(subjects.environment(nodeId), { sandboxId, epoch }).catch((cause: unknown) => {
          throw new PaddockError("unavailable", "the scheduler does not answer; check that it and NATS run", { cause });
        }),
      );
      if (reply.failure) throw errorOf(reply.failure);
      return reply;
    },
  };
}
