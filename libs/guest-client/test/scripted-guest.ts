import { Duplex } from "node:stream";
import { createGuestClient } from "#guest-client";
import { FrameKind } from "#proto/guest/v1/agent_pb";
import { encodeFrame } from "../src/frames.ts";

export const never = new AbortController().signal;
export const message = (json: unknown) => encodeFrame(FrameKind.MESSAGE, Buffer.from(JSON.stringify(json)));
export const started = message({ started: { id: "p" } });
export const exited = message({ exited: { code: 0 } });

export function output(offset: number, data: Uint8Array | string, kind = FrameKind.STDOUT) {
  const position = Buffer.alloc(8);
  position.writeBigUInt64BE(BigInt(offset));
  return encodeFrame(kind, Buffer.concat([position, Buffer.from(data)]));
}

/** A guest that sends these chunks on each connection, whatever it is asked, and then hangs up or stays silent. */
export function scriptedGuest(chunks: Iterable<Uint8Array>, { silent = false, deaf = false } = {}) {
  const requests = [];
  const streams: Duplex[] = [];
  async function dial() {
    const rest = chunks[Symbol.iterator]();
    const stream = new Duplex({
      read() {
        const next = rest.next();
        if (!next.done) this.push(next.value);
        else if (!silent) this.push(null);
      },
      write(frame, _, done) {
        if (frame[0] === FrameKind.MESSAGE) requests.push(JSON.parse(frame.subarray(5)));
        if (!deaf) done();
      },
    });
    streams.push(stream);
    return stream;
  }
  return { client: createGuestClient({ dial }), dial, requests, streams };
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}
