import { pipeThrough } from "./pipe-through.ts";

export interface Compression {
  output: AsyncIterable<Buffer>;
  /** How much has gone in so far. */
  inputBytes(): number;
}

export function compress(stream: AsyncIterable<Buffer>, signal?: AbortSignal): Compression {
  let bytes = 0;
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of stream) {
      bytes += chunk.length;
      yield chunk;
    }
  }
  return { output: pipeThrough("zstd", ["-3", "-q", "-c"], { input: counted(), signal }), inputBytes: () => bytes };
}

export function decompress(input: AsyncIterable<Buffer>, signal?: AbortSignal): AsyncIterable<Buffer> {
  return pipeThrough("zstd", ["-d", "-q", "-c"], { input, signal, failure: "snapshot_damaged" });
}
