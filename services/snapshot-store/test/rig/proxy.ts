import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { listen } from "#service";

/** Returns true when it has dealt with the request itself. */
type Hook = (request: IncomingMessage, response: ServerResponse) => unknown;

/** Stands on the way to the parts, to count requests and to cut or hold them. */
export async function startProxy(targetPort: number) {
  const proxy = {
    url: "",
    hook: undefined as Hook | undefined,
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
    const outgoing = request({ host: "127.0.0.1", port: targetPort, method, path, headers }, (answer) => {
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    response.on("close", () => {
      outgoing.destroy();
      incoming.unpipe().resume();
    });
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  proxy.url = `http://127.0.0.1:${await listen(server, { host: "127.0.0.1", port: 0 })}`;
  return proxy;
}
