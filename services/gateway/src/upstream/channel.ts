import { request as http1Request, type IncomingMessage } from "node:http";
import { type ClientHttp2Session, constants } from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { Reply } from "../http/exchange.ts";
import { fromHttp2, fromRaw, type Header, toHttp2, tokensOf, valuesOf } from "../http/headers.ts";
import { http2Body } from "../http/http2-body.ts";
import { LIMITS } from "../limits.ts";
import type { Pass } from "../pass.ts";
import { upstreamFault } from "../refusal.ts";

export interface UpstreamRequest {
  method: string;
  target: string;
  authority: string;
  /** End to end, and Content-Length if the length is known. */
  headers: Header[];
  body: Readable | undefined;
  websocket: boolean;
  /** The guest takes trailers. gRPC servers insist on being told. */
  trailers: boolean;
}

/** A connection to a verified server, good for one request. */
export interface Channel {
  reused: boolean;
  /** The end of its pass ends the request, and its reply's body too. */
  send(request: UpstreamRequest): Promise<Reply>;
}

/** The socket emits "free" if it can take another request. */
export function sendHttp1(
  socket: Socket,
  { method, target, authority, body, websocket, ...given }: UpstreamRequest,
  pass: Pass,
): Promise<Reply> {
  // A server that ignores the body of such a request would read it as the next request, which nobody checked.
  const last = body && !["POST", "PUT", "PATCH"].includes(method);
  const headers: Header[] = [
    ["Host", authority],
    ...given.headers,
    ["Connection", websocket ? "Upgrade" : last ? "close" : "keep-alive"],
  ];
  if (websocket) headers.push(["Upgrade", "websocket"]);
  if (valuesOf(headers, "content-length").length === 0) {
    if (body) headers.push(["Transfer-Encoding", "chunked"]);
    else if (["POST", "PUT", "PATCH"].includes(method)) headers.push(["Content-Length", "0"]);
  }

  return new Promise((resolve, reject) => {
    const request = http1Request({
      method,
      path: target,
      headers: headers.flat(),
      maxHeaderSize: LIMITS.headerBytes,
      createConnection: () => socket,
    });
    request.maxHeadersCount = 0;
    // With no agent, Node would close the socket after the reply.
    request.shouldKeepAlive = !last && !websocket;
    pass.onEnd(() => request.destroy());
    const closed = (): void => reject(upstreamFault("closed", "the server closed the connection with no reply"));
    request.on("error", reject).on("close", closed);
    request.on("response", (response) => {
      // Making an error takes a twentieth of a request's time.
      request.off("close", closed);
      const reply = toReply(
        response.on("error", () => {}),
        method,
      );
      const plain = tokensOf(reply.headers, "transfer-encoding").every((coding) => coding === "chunked");
      if (plain && reply.status >= 200) resolve(reply);
      else reject(upstreamFault("framing", "the server's reply has a status or a transfer coding that is not relayed"));
    });
    request.on("upgrade", (response, _, head) => {
      pass.onEnd(() => socket.destroy());
      if (!websocket || !/^websocket$/i.test(response.headers.upgrade ?? "")) {
        return reject(upstreamFault("upgrade", "the server switched to a protocol that was not asked for"));
      }
      // The server's first frames may have come with its 101.
      socket.unshift(head);
      resolve({ status: 101, headers: fromRaw(response.rawHeaders), body: socket, tunnel: socket });
    });
    if (!body) return void request.end();
    if (body.readableLength === 0) request.flushHeaders();
    body.pipe(request);
  });
}

function toReply(response: IncomingMessage, method: string): Reply {
  const status = response.statusCode ?? 0;
  const empty = method === "HEAD" || status === 204 || status === 304 || response.headers["content-length"] === "0";
  if (empty) response.resume();
  return {
    status,
    headers: fromRaw(response.rawHeaders),
    body: empty ? undefined : response,
    trailers: () => fromRaw(response.rawTrailers),
  };
}

export function sendHttp2(session: ClientHttp2Session, request: UpstreamRequest, signal: AbortSignal): Promise<Reply> {
  const { method, target, authority, body } = request;
  const head = { ...toHttp2(request.headers), ...(request.trailers && { te: "trailers" }) };
  return new Promise((resolve, reject) => {
    const stream = session.request(
      { ...head, ":method": method, ":scheme": "https", ":authority": authority, ":path": target },
      { endStream: !body, signal },
    );
    let trailers: Header[] = [];
    const closed = (): void => reject(upstreamFault("closed", "the server closed the stream with no reply"));
    stream.on("error", reject).on("close", closed);
    stream.on("trailers", (headers) => {
      trailers = fromHttp2(headers);
    });
    stream.on("response", (headers, flags) => {
      stream.off("close", closed);
      const empty = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0 || method === "HEAD";
      if (empty) stream.resume();
      resolve({
        status: headers[":status"] ?? 502,
        headers: fromHttp2(headers),
        body: empty ? undefined : http2Body(stream),
        trailers: () => trailers,
      });
    });
    body?.pipe(stream);
  });
}
