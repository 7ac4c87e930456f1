import { type Logger, pino } from "pino";
import { currentTraceparent, spanIdOf, traceIdOf } from "./spans.ts";

export type { Logger };

/** JSON lines on standard output, each with the ids of the trace and the span that it belongs to. */
export function createLogger(service: string, level = "info"): Logger {
  return pino({
    level,
    base: { service },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    mixin() {
      const traceparent = currentTraceparent();
      return traceparent ? { traceId: traceIdOf(traceparent), spanId: spanIdOf(traceparent) } : {};
    },
  });
}
