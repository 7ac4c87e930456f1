import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { PassThrough, Transform } from "node:stream";
import { listen } from "#service";

/** Returns true when it has dealt with the request itself. */
type Hook = (request: IncomingMessage, response: ServerResponse) => unknown;

/** Stands on the way to the parts, to count requests and to cut or hold them. */
export async function startProxy(targetPort: number) {
  const proxy = {
    url: "",
    hook: undefined as Hook | undefined,
    /** Gives what the body of a PUT, or of another request's answer, passes through. */
    shape: undefined as ((request: IncomingMessage) => Transform | undefined) | undefined,
    /** The object of each part that was read or written. */
    parts: [] as { method: string; objectId: string }[],
    stop() {
      server.close().closeAllConnections();
    },
  };
  const server = createServer(async (incoming, response) => {
    const { method = "", url: path = "", headers } = incoming;
    const objectId = /\/(obj-\w+)\/\d+\?/.exec(path)?.[1];
    if (objectId && method !== "DELETE") proxy.parts.push({ method, objectId });
    if ((await proxy.hook?.(incoming, response)) === true) return;
    const shape = proxy.shape?.(incoming) ?? new PassThrough();
    const outgoing = request({ host: "127.0.0.1", port: targetPort, method, path, headers }, (answer) => {
      answer.on("error", () => response.destroy());
      (method === "PUT" ? answer : answer.pipe(shape)).pipe(
        response.writeHead(answer.statusCode ?? 502, answer.headers),
      );
    });
    response.on("close", () => {
      outgoing.destroy();
      incoming.unpipe().resume();
    });
    (method === "PUT" ? incoming.pipe(shape) : incoming).pipe(outgoing.on("error", () => response.destroy()));
  });
  proxy.url = `http://127.0.0.1:${await listen(server, { host: "127.0.0.1", port: 0 })}`;
  return proxy;
}

export function stallAfterOneChunk() {
  let isFirst = true;
  return new Transform({
    transform(chunk, _, next) {
      if (isFirst) next(null, chunk);
      isFirst = false;
    },
  });
}

/** Passes 400 kB a second until that time, and then all that comes. */
export function throttleUntil(untilMs: number) {
  return new Transform({
    transform(chunk, _, next) {
      if (Date.now() < untilMs) setTimeout(next, chunk.length / 400, null, chunk);
      else next(null, chunk);
    },
  });
}
