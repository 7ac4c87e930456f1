import type { Duplex } from "node:stream";
import { PaddockError, toPaddockError } from "#errors";
import { decodeFrame, type Frame, HEADER_BYTES, payloadBytes } from "./frames.ts";
import type { Dial } from "./guest-client.ts";
import { failureError } from "./replies.ts";

export interface Connection {
  send(frame: Buffer): void;
  unsentBytes(): number;
  /** Resolves once there is room to send more, or the connection has closed. */
  drained(): Promise<void>;
  /** Reads one frame and no more, so a slow caller slows the agent. A failure reply is thrown. */
  receive(): Promise<Frame>;
  close(): void;
}

export async function connect(dial: Dial, signal: AbortSignal): Promise<Connection> {
  if (signal.aborted) throw abortError(signal);
  const stream = await dial(signal);
  const close = (): void => {
    signal.removeEventListener("abort", close);
    stream.destroy();
  };
  // Errors reach the caller through `read`.
  stream.on("error", () => {});
  signal.addEventListener("abort", close);
  if (signal.aborted) close();
  const read = createReader(stream, signal);
  return {
    send: (frame) => void stream.write(frame),
    unsentBytes: () => stream.writableLength,
    drained: () =>
      new Promise((resolve) => {
        if (!stream.writableNeedDrain) return resolve();
        const done = (): void => resolve(void stream.off("drain", done).off("close", done));
        stream.on("drain", done).on("close", done);
      }),
    async receive() {
      const header = await read(HEADER_BYTES);
      const frame = decodeFrame(header, await read(payloadBytes(header)));
      if (frame.case === "failure") throw failureError(frame.value);
      return frame;
    },
    close,
  };
}

export function abortError(signal: AbortSignal): PaddockError {
  return toPaddockError(signal.reason, "canceled");
}

function createReader(stream: Duplex, signal: AbortSignal): (size: number) => Promise<Buffer> {
  const chunks: AsyncIterator<Buffer> = stream[Symbol.asyncIterator]();
  let pending: Buffer = Buffer.alloc(0);

  async function nextChunk(): Promise<Buffer> {
    let cause: unknown;
    try {
      const next = await chunks.next();
      if (!next.done) return next.value;
    } catch (error) {
      cause = error;
    }
    if (signal.aborted) throw abortError(signal);
    throw new PaddockError("unavailable", "the connection to the guest broke; try again", { cause });
  }

  return async (size) => {
    if (signal.aborted) throw abortError(signal);
    // Chunks are copied as they come, so that a frame sent byte by byte costs no more memory than its size.
    const bytes = Buffer.allocUnsafe(size);
    for (let filled = 0; filled < size; ) {
      if (pending.length === 0) pending = await nextChunk();
      const copied = pending.copy(bytes, filled);
      pending = pending.subarray(copied);
      filled += copied;
    }
    return bytes;
  };
}
