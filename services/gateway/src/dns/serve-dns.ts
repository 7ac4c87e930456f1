import type { Socket as DatagramSocket } from "node:dgram";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Gate } from "../gate.ts";
import { LIMITS } from "../limits.ts";
import { answerQuery, MAX_QUERY_BYTES } from "./answer-query.ts";

export function serveDnsDatagrams(gate: Gate, socket: DatagramSocket): void {
  let pending = 0;
  socket.on("error", () => {});
  socket.on("message", async (query, from) => {
    if (from.port === 0 || pending > 2 * LIMITS.lookups) return;
    pending++;
    const reply = await answerQuery(gate, query, 512);
    pending--;
    if (reply && socket.getSendQueueCount() < LIMITS.lookups) socket.send(reply, from.port, from.address, () => {});
  });
}

/** Answers one query at a time, each after its length in two bytes. */
export async function serveDnsStream(gate: Gate, socket: Socket): Promise<void> {
  async function* answers(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let held = Buffer.alloc(0);
    for await (const chunk of chunks) {
      held = Buffer.concat([held, chunk]);
      while (held.length >= 2) {
        const length = held.readUInt16BE();
        if (length > MAX_QUERY_BYTES) return;
        if (held.length < 2 + length) break;
        const reply = await answerQuery(gate, held.subarray(2, 2 + length), 0xffff);
        if (!reply) return;
        yield Buffer.concat([Buffer.of(reply.length >> 8, reply.length & 0xff), reply]);
        held = held.subarray(2 + length);
      }
    }
  }
  await pipeline(socket.iterator({ destroyOnReturn: false }), answers, socket).catch(() => {});
  socket.destroy();
}
