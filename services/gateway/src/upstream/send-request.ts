import { PassThrough, type Readable } from "node:stream";
import type { Reply } from "../http/exchange.ts";
import { LIMITS } from "../limits.ts";
import type { Pass } from "../pass.ts";
import { Unprocessed } from "../refusal.ts";
import type { Channel, UpstreamRequest } from "./channel.ts";

/**
 * Sends a request, and once more on another channel if that is safe. The gateway shares and keeps connections that the
 * guest knows nothing of, so their end must not fail its request.
 */
export async function sendRequest(
  pass: Pass,
  request: UpstreamRequest,
  channel: Channel,
  takeAnother: (fresh: boolean) => Promise<Channel>,
): Promise<Reply> {
  const copy = request.body && channel.version === 2 ? new BodyCopy(request.body) : undefined;
  try {
    return await channel.send(request);
  } catch (error) {
    const unprocessed = error instanceof Unprocessed;
    if (pass.ended || !(unprocessed || (channel.reused && isRepeatable(pass, request)))) throw error;
    const body = copy?.rewind();
    if (request.body && !body) throw error;
    return await (await takeAnother(!unprocessed)).send({ ...request, body });
  } finally {
    copy?.drop();
  }
}

/** A server may close an idle connection just as it is used again. It may have read the request, so no use is free. */
function isRepeatable({ credentials }: Pass, { method, body }: UpstreamRequest): boolean {
  return !body && (method === "GET" || method === "HEAD") && credentials.every((rule) => rule.maxUses === undefined);
}

/** Keeps what a small body has given so far. The body must be piped in the same tick. */
class BodyCopy {
  readonly #body: Readable;
  #chunks: Buffer[] | undefined = [];
  #bytes = 0;

  constructor(body: Readable) {
    this.#body = body.on("data", this.#keep);
  }

  /** The body from its start, or undefined if it has given too much. */
  rewind(): Readable | undefined {
    if (!this.#chunks) return undefined;
    const again = new PassThrough();
    again.write(Buffer.concat(this.#chunks));
    this.drop();
    return this.#body.unpipe().pipe(again);
  }

  drop(): void {
    this.#body.off("data", this.#keep);
    this.#chunks = undefined;
  }

  readonly #keep = (chunk: Buffer): void => {
    this.#bytes += chunk.length;
    if (this.#bytes > LIMITS.resentBytes) this.drop();
    else this.#chunks?.push(chunk);
  };
}
