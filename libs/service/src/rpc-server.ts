import { createServer as createHttp2Server } from "node:http2";
import { createServer, type Socket } from "node:net";
import { ConnectError, type Interceptor } from "@connectrpc/connect";
import { type ConnectNodeAdapterOptions, connectNodeAdapter } from "@connectrpc/connect-node";
import { PaddockError, toPaddockError } from "#errors";
import { createHttp1Server, type HttpRoute } from "./http-routes.ts";
import { listen } from "./listen.ts";
import type { Logger } from "./logger.ts";
import { toConnectError } from "./rpc-errors.ts";

export interface RpcServer {
  port: number;
  close(): Promise<void>;
}

export interface RpcServerOptions extends ConnectNodeAdapterOptions {
  host: string;
  port: number;
  log: Logger;
  readMaxBytes: number;
  /** They go ahead of the RPCs. */
  httpRoutes?: HttpRoute[];
}

const HTTP2_PREFACE = Buffer.from("PRI * HTTP/2.0");
const FIRST_BYTES_TIMEOUT_MS = 30_000;
const KEEP_ALIVE_MS = 75_000;
const CLOSE_GRACE_MS = 200;

/** Serves Connect, gRPC and gRPC-Web on one cleartext port, and gives every error its code. */
export async function createRpcServer(options: RpcServerOptions): Promise<RpcServer> {
  const handler = connectNodeAdapter({
    ...options,
    // A mistyped field in JSON must not be accepted and ignored.
    jsonOptions: { ignoreUnknownFields: false },
    // Output and snapshots are mostly incompressible, and gzip would cost more than the link.
    compressMinBytes: Number.MAX_SAFE_INTEGER,
    interceptors: [translateErrors(options.log), ...(options.interceptors ?? [])],
  });
  const http1 = createHttp1Server({ routes: options.httpRoutes ?? [], otherwise: handler, log: options.log });
  const http2 = createHttp2Server({ maxSessionMemory: 256, settings: { maxConcurrentStreams: 1000 } }, handler);
  // The time limit on headers is watched from this event on, and this server never listens by itself.
  http1.emit("listening");

  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS }, (socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket)).on("error", () => socket.destroy());
    whenProtocolKnown(socket, (isHttp2) => (isHttp2 ? http2 : http1).emit("connection", socket));
  });
  return {
    port: await listen(server, { host: options.host, port: options.port }),
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      const timer = setTimeout(() => {
        for (const socket of sockets) socket.destroy();
      }, CLOSE_GRACE_MS);
      await closed;
      clearTimeout(timer);
      http1.close();
    },
  };
}

/** Node tells HTTP/1.1 from HTTP/2 only over TLS, so look at the first bytes and put them back. */
function whenProtocolKnown(socket: Socket, route: (isHttp2: boolean) => void): void {
  const timer = setTimeout(() => socket.destroy(), FIRST_BYTES_TIMEOUT_MS).unref();
  let seen = Buffer.alloc(0);
  socket.on("readable", function look() {
    seen = Buffer.concat([seen, socket.read() ?? Buffer.alloc(0)]);
    const length = Math.min(seen.length, HTTP2_PREFACE.length);
    const isHttp2 = seen.subarray(0, length).equals(HTTP2_PREFACE.subarray(0, length));
    if (isHttp2 && length < HTTP2_PREFACE.length) return;
    clearTimeout(timer);
    socket.off("readable", look).unshift(seen);
    route(isHttp2);
  });
}

/** Gives every error its code, and keeps the cause of an internal one for the log. */
export function translateErrors(log: Logger): Interceptor {
  return (next) => async (request) => {
    const translate = (error: unknown): ConnectError => {
      if (error instanceof ConnectError) return error;
      const coded = toPaddockError(error);
      if (coded.code !== "internal") return toConnectError(coded);
      log.error({ err: error, method: request.method.name }, "a call failed");
      return toConnectError(new PaddockError("internal", "an internal error; `paddock logs` has the cause"));
    };
    async function* translateStream<T>(messages: AsyncIterable<T>): AsyncIterable<T> {
      try {
        yield* messages;
      } catch (error) {
        throw translate(error);
      }
    }
    try {
      const response = await next(request);
      return response.stream ? { ...response, message: translateStream(response.message) } : response;
    } catch (error) {
      throw translate(error);
    }
  };
}
