import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { PaddockError } from "#errors";
import { connectToVmm } from "../jail/files.ts";
import { printableTail } from "../jail/process.ts";

export interface ApiRequest {
  method: "PUT" | "PATCH";
  path: string;
  body: object;
}

const maxReplyChars = 65_536;

/** Sends requests to Firecracker's API in order, and stops at the first that it refuses. */
export async function callFirecracker(root: string, requests: ApiRequest[], signal: AbortSignal): Promise<void> {
  for (const { method, path, body } of requests) {
    const socket = await connectToVmm(root, signal);
    try {
      const call = request({ method, path, signal, createConnection: () => socket }).on("error", () => {});
      call.setHeader("Content-Type", "application/json").end(JSON.stringify(body));
      const [response] = (await once(call, "response")) as [IncomingMessage];
      if (response.statusCode === 204) continue;
      let reply = "";
      for await (const text of response.setEncoding("utf8")) {
        reply += text;
        if (reply.length > maxReplyChars) break;
      }
      throw new PaddockError("vmm_failed", `${method} ${path} gave ${response.statusCode} ${printableTail(reply)}`);
    } finally {
      socket.destroy();
    }
  }
}
