import { addAbortSignal } from "node:stream";
import * as z from "zod";
import { PaddockError } from "#errors";
import { connectToVmm } from "../jail/files.ts";
import { printableTail } from "../jail/process.ts";

const maxReplyChars = 2 ** 20;
const messageSchema = z.object({
  id: z.string().optional(),
  return: z.unknown().optional(),
  error: z.object({ desc: z.string() }).optional(),
});

/** Sends one command of the QEMU Machine Protocol, on a connection of its own, and returns its result. */
export async function qmp(root: string, execute: string, args: object, signal: AbortSignal): Promise<unknown> {
  const socket = addAbortSignal(signal, await connectToVmm(root, signal)).setEncoding("utf8");
  let pending = "";
  let received = 0;
  for await (const text of socket) {
    received += text.length;
    if (received > maxReplyChars) break;
    const lines = (pending + text).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines) {
      const message = messageSchema.parse(JSON.parse(line));
      if (message.error) throw new PaddockError("vmm_failed", `${execute}: ${printableTail(message.error.desc)}`);
      if (message.id === execute) return message.return;
      if (message.id === "hello") socket.write(JSON.stringify({ execute, arguments: args, id: execute }));
      else if (line.startsWith('{"QMP"')) socket.write(JSON.stringify({ execute: "qmp_capabilities", id: "hello" }));
    }
  }
  throw new PaddockError("vmm_failed", `it did not answer ${execute}`);
}

export async function qemuStatus(root: string, signal: AbortSignal): Promise<string> {
  return z.object({ status: z.string() }).parse(await qmp(root, "query-status", {}, signal)).status;
}
