import type { Attachment } from "./attachment.ts";

const CHUNK_BYTES = 1024 * 1024;

/** A process's standard input. */
export class ProcessInput {
  readonly #attachment: Attachment;
  readonly #processId: string;
  /** Known only to the client that started the process. With it a write is safe to repeat. */
  #offset?: bigint;
  #last: Promise<void> = Promise.resolve();

  constructor(attachment: Attachment, processId: string, fromStart: boolean) {
    this.#attachment = attachment;
    this.#processId = processId;
    this.#offset = fromStart ? 0n : undefined;
  }

  write(data: Uint8Array, { close, signal }: { close: boolean; signal?: AbortSignal }): Promise<void> {
    const written = this.#last.then(async () => {
      for (let at = 0; at < data.length; at += CHUNK_BYTES) {
        await this.#send(data.subarray(at, at + CHUNK_BYTES), false, signal);
      }
      if (close) await this.#send(new Uint8Array(), true, signal);
    });
    this.#last = written.catch(() => {});
    return written;
  }

  async #send(data: Uint8Array, close: boolean, signal?: AbortSignal): Promise<void> {
    const { processes, retrier } = this.#attachment.connection;
    const offset = this.#offset;
    const request = { processId: this.#processId, data, close, offset };
    const send = (): Promise<unknown> => this.#attachment.call((call) => processes.writeInput(request, call), signal);
    // If this fails, an unknown part of it has arrived.
    this.#offset = undefined;
    await (offset === undefined ? retrier.once(send, signal) : retrier.call(send, signal));
    if (offset !== undefined) this.#offset = offset + BigInt(data.length);
  }
}
