import type { Interceptor } from "@connectrpc/connect";

/** A W3C `traceparent`, or what gives that of each call. */
export type Traceparent = string | (() => string | undefined);

/** A malformed one is left out, as the standard asks: a trace is no reason for a call to fail. */
export function continueTrace(traceparent: Traceparent | undefined): Interceptor {
  return (next) => (request) => {
    const value = typeof traceparent === "function" ? traceparent() : traceparent;
    if (value && /^[\w-]{55,512}$/.test(value)) request.header.set("traceparent", value);
    return next(request);
  };
}
