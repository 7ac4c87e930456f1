import { createHash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";

/** HTTP/2's requests come in the same shape. */
export type Handler = (request: IncomingMessage, response: ServerResponse, url: URL) => unknown;

const ENCODERS: Record<string, (text: string) => Buffer> = {
  gzip: gzipSync,
  deflate: deflateSync,
  br: brotliCompressSync,
};
const BLOCK = Buffer.alloc(64 * 1024, "x");

/** The paths that every host has. Any other gives "hello from HOST". */
const PATHS: Record<string, Handler> = {
  /** The request's headers as JSON, and its Authorization in X-Echo. `?encoding=gzip`, and `?split` for 5 bytes a write. */
  async "/echo"(request, response, { searchParams }) {
    const encoding = searchParams.get("encoding");
    const body = (ENCODERS[encoding ?? ""] ?? Buffer.from)(JSON.stringify(request.headers));
    response.writeHead(200, {
      "x-echo": request.headers.authorization ?? "",
      ...(encoding && { "content-encoding": encoding }),
    });
    const step = searchParams.has("split") ? 5 : body.length;
    for (let at = 0; at < body.length; at += step)
      await Promise.all([response.write(body.subarray(at, at + step)), sleep(1)]);
    response.end();
  },
  /** `?count` times "x". */
  "/bytes"(_, response, { searchParams }) {
    const count = Number(searchParams.get("count"));
    function* blocks(): Generator<Buffer> {
      for (let left = count; left > 0; left -= BLOCK.length) yield BLOCK.subarray(0, left);
    }
    return pipeline(Readable.from(blocks()), response.writeHead(200, { "content-length": count }));
  },
  /** The SHA-256 of the request's body. */
  async "/upload"(request, response) {
    const hash = createHash("sha256");
    for await (const chunk of request) hash.update(chunk);
    response.end(hash.digest("hex"));
  },
  /** An event with the request's Authorization at once, and again `?every` so many ms, until the client leaves. */
  "/events"(request, response, { searchParams }) {
    const send = (): unknown => response.write(`data: ${request.headers.authorization ?? "tick"}\n\n`);
    const timer = setInterval(send, Number(searchParams.get("every") ?? 100));
    response.writeHead(200, { "content-type": "text/event-stream" }).on("close", () => clearInterval(timer));
    send();
  },
  "/redirect": (_, response, { searchParams }) =>
    response.writeHead(302, { location: searchParams.get("to") ?? "/" }).end(),
  /** Fails in the middle of a body of unknown length. */
  async "/cut"(_, response) {
    response.write("the first half");
    await sleep(50);
    response.destroy(new Error("cut"));
  },
};

export const site: Handler = (request, response, url) =>
  (PATHS[url.pathname] ?? (() => response.end(`hello from ${url.hostname}\n`)))(request, response, url);
