/** Given the bytes of a message's header so far, returns the length of its payload once the header is whole. */
export type PayloadLength = (header: Buffer) => number | undefined;

export const grpcMessages: PayloadLength = (header) => (header.length === 5 ? header.readUInt32BE(1) : undefined);

/** From a server, which masks no frame. */
export const websocketFrames: PayloadLength = (header) => {
  const length = header.length < 2 ? undefined : header.readUInt8(1) & 0x7f;
  if (length === 126) return header.length === 4 ? header.readUInt16BE(2) : undefined;
  if (length === 127) return header.length === 10 ? Number(header.readBigUInt64BE(2)) : undefined;
  return length;
};

/**
 * Returns a function that follows a stream and says whether each chunk ends with a whole message. Nothing may be
 * held back there: the server may be waiting for an answer to it.
 */
export function watchMessageEnds(payloadLength: PayloadLength): (chunk: Buffer) => boolean {
  const header = Buffer.alloc(10);
  let filled = 0;
  let remaining = 0;
  return (chunk) => {
    for (let at = 0; at < chunk.length; ) {
      if (remaining > 0) {
        const skipped = Math.min(remaining, chunk.length - at);
        at += skipped;
        remaining -= skipped;
        continue;
      }
      header[filled++] = chunk.readUInt8(at++);
      const length = payloadLength(header.subarray(0, filled));
      if (length !== undefined) [filled, remaining] = [0, length];
    }
    return filled === 0 && remaining === 0;
  };
}
