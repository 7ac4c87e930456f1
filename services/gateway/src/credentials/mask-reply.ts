import { pipeline, Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { SecretValue } from "#secret";
import type { Reply } from "../http/exchange.ts";
import { type Header, tokensOf, valuesOf, without } from "../http/headers.ts";
import { upstreamFault } from "../refusal.ts";
import { Masker } from "./masker.ts";
import { grpcMessages, watchMessageEnds, websocketFrames } from "./message-ends.ts";

export const DECODERS: ReadonlyMap<string, () => Transform> = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);
const MAX_CODINGS = 2;
const OF_THE_CODED_BODY = new Set(["content-encoding", "content-length"]);

/** A compressed body goes on decompressed. A reply that cannot be searched is refused. */
export function maskReply(reply: Reply, secrets: SecretValue[]): Reply {
  const codingsIn = (name: string): string[] => tokensOf(reply.headers, name).filter((coding) => coding !== "identity");
  const codings = reply.body && !reply.tunnel ? codingsIn("content-encoding") : [];
  const hidden = codingsIn("grpc-encoding").length + codingsIn("sec-websocket-extensions").length > 0;
  if (hidden || codings.length > MAX_CODINGS || !codings.every((coding) => DECODERS.has(coding))) {
    throw upstreamFault("encoding", "the reply is compressed in a way that cannot be searched for the secret");
  }
  const headers = maskHeaders(codings.length > 0 ? without(reply.headers, OF_THE_CODED_BODY) : reply.headers, secrets);
  if (!reply.body) return { ...reply, headers, trailers: () => [] };

  const isGrpc = /^application\/grpc(\+|;|$)/i.test(valuesOf(reply.headers, "content-type")[0] ?? "");
  const endsMessage = reply.tunnel
    ? watchMessageEnds(websocketFrames)
    : isGrpc
      ? watchMessageEnds(grpcMessages)
      : () => false;
  const masker = new Masker(secrets);
  let trailers: Header[] = [];
  const attempt = (step: () => Buffer, done: (error: Error | null, chunk?: Buffer) => void): void => {
    let chunk: Buffer;
    try {
      chunk = step();
    } catch (error) {
      // The request has ended, and the secrets are wiped.
      done(error as Error);
      return;
    }
    done(null, chunk);
  };
  const body = new Transform({
    transform: (chunk: Buffer, _, done) => attempt(() => masker.push(chunk, endsMessage(chunk)), done),
    flush: (done) =>
      attempt(() => {
        trailers = maskHeaders(reply.trailers?.() ?? [], secrets);
        return masker.push(Buffer.alloc(0), true);
      }, done),
  });
  pipeline([reply.body, ...codings.toReversed().flatMap((coding) => DECODERS.get(coding)?.() ?? []), body], () => {});
  return { ...reply, headers, body, trailers: () => trailers };
}

/** A header whose very name has a secret is dropped: names change case on the way. */
function maskHeaders(headers: Header[], secrets: SecretValue[]): Header[] {
  const masker = new Masker(secrets);
  const lowered = secrets.map((secret) => secret.reveal().toString().toLowerCase());
  return headers
    .filter(([name]) => !lowered.some((secret) => name.toLowerCase().includes(secret)))
    .map(([name, value]) => [name, masker.push(Buffer.from(value, "latin1"), true).toString("latin1")]);
}
