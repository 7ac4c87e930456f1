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

/** The server or the resolver failed what the policy allowed. It is recorded as a failure, and not as a denial. */
export class Failure extends Refusal {
  constructor(fault: string, reason: string) {
    super({ rule: `upstream:${fault}`, reason }, 502);
  }
}

/** An HTTP/2 server has said that it did not act on a request, so the request can be sent again. */
export class Unprocessed extends Failure {
  constructor() {
    super("refused-stream", "the server refused the stream without acting on it");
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
  return new Failure(fault, reason);
}

/** The server answered, and one of the gateway's own guards turned it away. */
export function upstreamDenial(fault: string, reason: string): Refusal {
  return new Refusal({ rule: `upstream:${fault}`, reason }, 502);
}

export function unsearchable(why: string): Refusal {
  return upstreamDenial("encoding", `the reply cannot be searched for the secret: ${why}`);
}

export function echoRefusal(): Refusal {
  return upstreamDenial("echo", "the compressed reply has the secret, and cannot be masked; ask for it uncompressed");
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
