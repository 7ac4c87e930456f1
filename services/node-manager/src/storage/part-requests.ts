import { type Agent, request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { PaddockError } from "#errors";
import { MAX_SEALED_PART_BYTES } from "#snapshot-format";

export interface Grant {
  url: URL;
  agent: Agent;
}

/** How S3 servers say that they have no room. */
const FULL = /QuotaExceeded|StorageFull|InsufficientCapacity/;

export async function getPart(grant: Grant, signal: AbortSignal): Promise<Buffer> {
  const { status, body } = await send(grant, { method: "GET", signal });
  if (status === 404) throw new PaddockError("snapshot_damaged", "a part is missing from the store");
  if (status !== 200) throw refusal(status, body);
  return body;
}

export async function putPart(grant: Grant, sealed: Buffer, signal: AbortSignal): Promise<void> {
  const { status, body } = await send(grant, { method: "PUT", signal }, sealed);
  if (status !== 200) throw refusal(status, body);
}

/** Never names the URL, which is the grant. */
function refusal(status: number, body: Buffer): PaddockError {
  const code = /<Code>(\w+)<\/Code>/.exec(body.toString("latin1", 0, 1000))?.[1] ?? "";
  return status === 507 || FULL.test(code)
    ? new PaddockError("disk_full", "the snapshot store is full; delete snapshots, or give it more space")
    : new PaddockError("store_unavailable", `its storage answered ${status} ${code}`.trim());
}

async function send(
  { url, agent }: Grant,
  options: { method: string; signal: AbortSignal },
  body?: Buffer,
): Promise<{ status: number; body: Buffer }> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    (url.protocol === "https:" ? httpsRequest : httpRequest)(url, { ...options, agent }, resolve)
      .on("error", reject)
      .end(body);
  });
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_SEALED_PART_BYTES) throw new PaddockError("snapshot_damaged", "a part is too long");
    chunks.push(chunk);
  }
  return { status: response.statusCode ?? 0, body: Buffer.concat(chunks) };
}
