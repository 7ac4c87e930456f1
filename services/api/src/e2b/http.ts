import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { PaddockError } from "#errors";

const MAX_JSON_BYTES = 2 * 1024 * 1024;

/** The path and the query as they were sent. `URL` would read a path that begins with "//" as a host. */
export function targetOf({ url = "/" }: IncomingMessage): { path: string; query: URLSearchParams } {
  const mark = url.includes("?") ? url.indexOf("?") : url.length;
  return { path: url.slice(0, mark), query: new URLSearchParams(url.slice(mark)) };
}

export function headerOf({ headers }: IncomingMessage, name: string): string {
  return [headers[name] ?? []].flat().join(", ");
}

export function decodeComponent(text: string, what: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new PaddockError("invalid_argument", `${what}: must be percent-encoded UTF-8`);
  }
}

/** A reader that stops early leaves the connection open, so that the client still gets its answer. */
export function bodyOf(request: IncomingMessage): AsyncIterable<Buffer> {
  return { [Symbol.asyncIterator]: () => request.iterator({ destroyOnReturn: false }) };
}

/** No body is an empty object. */
export async function readJson(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of bodyOf(request)) {
    bytes += chunk.length;
    if (bytes > MAX_JSON_BYTES) throw new PaddockError("invalid_argument", "the body must be at most 2 MiB");
    chunks.push(chunk);
  }
  try {
    return bytes > 0 ? JSON.parse(Buffer.concat(chunks).toString()) : {};
  } catch {
    throw new PaddockError("invalid_argument", "the body must be JSON");
  }
}

export function sendJson(
  response: ServerResponse,
  status: number,
  body?: unknown,
  headers?: OutgoingHttpHeaders,
): void {
  // Some clients read no answer until they have sent all of their request.
  response.req.resume();
  const type = body === undefined ? {} : { "content-type": "application/json", "x-content-type-options": "nosniff" };
  response.writeHead(status, { ...type, ...headers }).end(body === undefined ? undefined : JSON.stringify(body));
}
