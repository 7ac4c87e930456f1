import { PaddockError, toPaddockError } from "#errors";

export interface Part {
  /** Valid until the next part is asked for. */
  data: Uint8Array;
  offset: bigint;
  more: boolean;
}

export type Chunks = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

const PART_BYTES = 2 * 1024 * 1024;

/** Cuts a stream into the parts of an upload. There is always one. An abort also ends the wait for a stalled source. */
export async function* inParts(chunks: Chunks, signal?: AbortSignal): AsyncGenerator<Part, void> {
  const source = (async function* () {
    yield* chunks;
  })();
  const buffer = Buffer.allocUnsafe(PART_BYTES);
  let [offset, filled] = [0n, 0];
  try {
    for (let next = await unlessAborted(source, signal); !next.done; next = await unlessAborted(source, signal)) {
      let chunk = typeof next.value === "string" ? Buffer.from(next.value) : next.value;
      if (!(chunk instanceof Uint8Array)) {
        throw new PaddockError("invalid_argument", "a file's stream must give strings or Uint8Arrays");
      }
      while (chunk.length > 0) {
        if (filled === PART_BYTES) {
          yield { data: buffer, offset, more: true };
          [offset, filled] = [offset + BigInt(PART_BYTES), 0];
        }
        const piece = chunk.subarray(0, PART_BYTES - filled);
        buffer.set(piece, filled);
        filled += piece.length;
        chunk = chunk.subarray(piece.length);
      }
    }
    yield { data: buffer.subarray(0, filled), offset, more: false };
  } finally {
    // Not awaited, as a read may be pending.
    source.return().catch(() => {});
  }
}

function unlessAborted<T>(source: AsyncGenerator<T, void>, signal?: AbortSignal): Promise<IteratorResult<T, void>> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(toPaddockError(signal?.reason, "canceled"));
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    source
      .next()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}
