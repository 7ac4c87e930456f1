import { messageOf } from "#errors";

/** Ends a lookup, connection or request. The guest is told, where its protocol has a way, and a record is made. */
export class Refusal extends Error {
  /** Spelt as in `EgressDecision.rule`. */
  readonly rule: string;
  /** For an HTTP reply. */
  readonly status: number;

  constructor({ rule, reason }: { rule: string; reason: string }, status = 403) {
    super(reason);
    this.rule = rule;
    this.status = status;
  }
}

export function overLimit(what: string, limit: number): Refusal {
  return new Refusal(
    { rule: `limit:${what}`, reason: `the sandbox has ${limit} ${what} open; close some and try again` },
    429,
  );
}

export function protocolFault(fault: string, reason: string, status = 400): Refusal {
  return new Refusal({ rule: `protocol:${fault}`, reason }, status);
}

export function upstreamFault(fault: string, reason: string): Refusal {
  return new Refusal({ rule: `upstream:${fault}`, reason }, 502);
}

/** Only an error's code is kept, because its message may quote a header. */
export function codeOf(error: unknown): string {
  return error instanceof Error ? ((error as NodeJS.ErrnoException).code ?? error.name) : messageOf(error);
}

export function toRefusal(error: unknown): Refusal {
  return error instanceof Refusal
    ? error
    : upstreamFault("failed", `the exchange with the server failed (${codeOf(error)})`);
}
