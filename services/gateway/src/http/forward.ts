import { Readable } from "node:stream";
import { printable } from "#gateway-link";
import { addCredentials } from "../credentials/add-credentials.ts";
import { maskReply } from "../credentials/mask-reply.ts";
import { targetOf } from "../gate.ts";
import type { Parts } from "../parts.ts";
import type { Pass } from "../pass.ts";
import { Refusal, toRefusal } from "../refusal.ts";
import type { UpstreamRequest } from "../upstream/channel.ts";
import { checkRequest, flowOf, methodOverrideOf, requestHeaders, wantsTrailers } from "./check-request.ts";
import type { Exchange, Reply } from "./exchange.ts";
import { endToEnd, type Header, valuesOf, without } from "./headers.ts";

/** It would send the guest to HTTP/3, which is UDP. */
const ALT_SVC = new Set(["alt-svc"]);

/** Decides one request, and relays it or answers with the denial. Never rejects. */
export async function forward(parts: Parts, exchange: Exchange): Promise<void> {
  const { gate } = parts;
  const flow = flowOf(exchange);
  let pass: Pass | undefined;
  exchange.connection.heard = true;
  try {
    const { name, authority } = checkRequest(exchange);
    flow.name = name;
    if (flow.request) flow.request.methodOverride = methodOverrideOf(exchange);
    pass = gate.admit(flow);
    pass.onEnd((reason) => reason instanceof Refusal && exchange.abort());
    exchange.onGone(() => pass?.end());

    await gate.route(pass);
    const { method, target, body, websocket } = exchange;
    const headers = requestHeaders(exchange, gate.strippedHeaders);
    const reply = await fetchReply(parts, pass, exchange, {
      method,
      target,
      authority,
      headers,
      body,
      websocket,
      trailers: wantsTrailers(exchange),
    });
    await exchange.respond(reply).catch(exchange.abort);
  } catch (error) {
    if (pass?.ended) return exchange.abort();
    const refusal = toRefusal(error);
    gate.refuse(targetOf(flow), refusal);
    await exchange.respond(refusalReply(refusal)).catch(exchange.abort);
  } finally {
    pass?.end();
    exchange.body?.unpipe().resume();
  }
}

async function fetchReply(
  parts: Parts,
  pass: Pass,
  exchange: Exchange,
  request: UpstreamRequest,
  fresh = false,
): Promise<Reply> {
  // The server is verified before a secret is asked for, so a failed connection spends no use.
  const channel = await parts.pool.take(pass, { http2: exchange.version === 2, fresh });
  const added = pass.credentials.length > 0 ? await addCredentials(parts, pass, request.headers) : undefined;
  pass.throwIfEnded();
  exchange.proceed();
  let reply: Reply;
  try {
    reply = await channel.send({ ...request, headers: added?.headers ?? request.headers });
  } catch (error) {
    // A server may close an idle connection just as it is used again.
    const repeatable = !added && !request.body && (request.method === "GET" || request.method === "HEAD");
    if (channel.reused && repeatable && !pass.ended) return fetchReply(parts, pass, exchange, request, true);
    throw error;
  }
  const length = valuesOf(reply.headers, "content-length")
    .slice(0, 1)
    .map((value): Header => ["Content-Length", value]);
  const { trailers } = reply;
  reply = {
    ...reply,
    headers: [...without(endToEnd(reply.headers), ALT_SVC), ...length],
    trailers: () => endToEnd(trailers?.() ?? []),
  };
  return added ? maskReply(reply, added.echoes) : reply;
}

export function refusalText({ message, rule }: Refusal): string {
  return printable(`Paddock: ${message} (rule: ${rule})`, 1200);
}

function refusalReply(refusal: Refusal): Reply {
  const statusText = refusalText(refusal);
  const text = Buffer.from(`${statusText}\n`);
  const headers: Header[] = [
    ["Content-Type", "text/plain"],
    ["Content-Length", `${text.length}`],
    ["Cache-Control", "no-store"],
    ["Paddock-Rule", refusal.rule],
  ];
  return { status: refusal.status, statusText, headers, body: Readable.from([text]) };
}
