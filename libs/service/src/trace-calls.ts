import type { Interceptor } from "@connectrpc/connect";
import { defineCounter } from "./metrics.ts";
import { errorCodeOf } from "./rpc-errors.ts";
import { openSpan } from "./spans.ts";

const calls = defineCounter({
  name: "paddock_calls_total",
  help: "The RPCs that have ended, by their error's code or `ok`.",
  labels: ["method", "code"],
});

/** Counts each call, and gives it a span named `<prefix>.<method>` that lasts to the end of its stream. */
export function traceCalls(
  prefix: string,
  options: { /** The callers are clients, not services. */ entry?: boolean /** Only counted. */; skip?: string[] } = {},
): Interceptor {
  return (next) => async (request) => {
    const method = request.method.name;
    const traceparent = request.header.get("traceparent") ?? undefined;
    const span = options.skip?.includes(method)
      ? undefined
      : openSpan(`${prefix}.${method}`, { traceparent, entry: options.entry });
    const run = <T>(work: () => T): T => (span ? span.run(work) : work());
    let ended = false;

    function end(failure?: { error: unknown }): void {
      if (ended) return;
      ended = true;
      if (failure) span?.fail(failure.error);
      span?.end();
      calls.add({ method, code: failure ? errorCodeOf(failure.error) : "ok" });
    }

    async function* follow<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
      const iterator = messages[Symbol.asyncIterator]();
      try {
        // A generator runs in the context of whoever asks for its next value.
        yield* {
          [Symbol.asyncIterator]: () => ({
            next: () => run(() => iterator.next()),
            return: iterator.return?.bind(iterator),
          }),
        };
      } catch (error) {
        end({ error });
        throw error;
      } finally {
        end();
      }
    }

    try {
      const response = await run(() => next(request));
      if (!response.stream) {
        end();
        return response;
      }
      // A client that leaves is how most streams end, and perhaps before anyone has read them.
      request.signal.addEventListener("abort", () => end());
      if (request.signal.aborted) end();
      return { ...response, message: follow(response.message) };
    } catch (error) {
      end({ error });
      throw error;
    }
  };
}
