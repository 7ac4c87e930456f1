import { destination, type Logger, type LoggerOptions, pino } from "pino";
import { currentTraceparent, spanIdOf, traceIdOf } from "./spans.ts";

export type { Logger };

const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024;

/** JSON lines on standard output, each with the ids of the trace and the span that it belongs to. */
export function createLogger(service: string, level = "info"): Logger {
  const options: LoggerOptions = {
    level,
    base: { service },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    mixin() {
      const traceparent = currentTraceparent();
      return traceparent ? { traceId: traceIdOf(traceparent), spanId: spanIdOf(traceparent) } : {};
    },
  };
  // At an exit, pino repeats a buffered write for ever if it fails, as it does once the supervisor has died. A line that
  // cannot be written is no reason to stop.
  return pino(
    options,
    destination({ sync: true, maxLength: MAX_UNWRITTEN_BYTES }).on("error", () => {}),
  );
}
