import { PassThrough, type Transform } from "node:stream";
import { createBrotliDecompress, createInflateRaw, createUnzip } from "node:zlib";
import { codeOf, unsearchable } from "../refusal.ts";
import type { Coding } from "./codings.ts";

const MAGIC_BYTES = 2;
const OPTIONS = { chunkSize: 64 * 1024 };

/** Undoes one coding a chunk at a time, so that the caller knows which coded bytes gave which text. */
export class Decoder {
  readonly #coding: Coding;
  #start = Buffer.alloc(0);
  #stream: Transform | undefined;
  #wake = (): void => {};

  constructor(coding: Coding) {
    this.#coding = coding;
  }

  /** Yields all that can be decoded once `chunk` is known, and never holds more than one piece of it. */
  async *decode(chunk: Buffer): AsyncGenerator<Buffer> {
    let bytes = chunk;
    if (!this.#stream) {
      bytes = Buffer.concat([this.#start, chunk]);
      this.#start = Buffer.from(bytes.subarray(0, MAGIC_BYTES));
      if (bytes.length < MAGIC_BYTES) return;
      const wake = (): void => this.#wake();
      this.#stream = this.createStream().on("readable", wake).on("error", wake);
    }
    const stream = this.#stream;
    let consumed = false;
    stream.write(bytes, () => {
      consumed = true;
      this.#wake();
    });
    while (!stream.errored) {
      const piece: Buffer | null = stream.read();
      if (piece) yield piece;
      else if (consumed) return;
      else await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    throw unsearchable(`it is not valid ${this.#coding} (${codeOf(stream.errored)})`);
  }

  /**
   * A new stream that decodes the same body from its start. The first bytes choose it, as they do in clients: some
   * servers send "deflate" with no wrapper, and a stored file may be labelled "gzip" and be none.
   */
  createStream(): Transform {
    if (this.#coding === "br") return createBrotliDecompress(OPTIONS);
    const magic = this.#start.readUInt16BE();
    const isZlib = (magic & 0x8f00) === 0x0800 && magic % 31 === 0;
    if (magic === 0x1f8b || isZlib) return createUnzip(OPTIONS);
    return this.#coding === "deflate" ? createInflateRaw(OPTIONS) : new PassThrough();
  }

  destroy(): void {
    this.#stream?.destroy();
  }
}
