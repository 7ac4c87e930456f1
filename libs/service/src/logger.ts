import { trace } from "@opentelemetry/api";
import { type Logger, pino } from "pino";

export type { Logger };

/** JSON lines on standard output, each with the id of the trace that it belongs to. */
export function createLogger(service: string, level = "info"): Logger {
  return pino({
    level,
    base: { service },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    mixin: () => ({ traceId: trace.getActiveSpan()?.spanContext().traceId }),
  });
}
