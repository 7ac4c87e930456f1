import type { CopyOptions, CopyResult } from "./file-options.ts";

/** Counts what a copy has done, and reports each step. */
export class CopyTally {
  readonly result: CopyResult = { files: 0, bytes: 0, skipped: [] };
  readonly #totalBytes: number | null;
  readonly #onProgress: CopyOptions["onProgress"];

  constructor(totalBytes: number | null, { onProgress }: CopyOptions) {
    this.#totalBytes = totalBytes;
    this.#onProgress = onProgress;
  }

  add({ files = 0, bytes = 0 }: { files?: number; bytes?: number }): void {
    this.result.files += files;
    this.result.bytes += bytes;
    this.#onProgress?.({ files: this.result.files, bytes: this.result.bytes, totalBytes: this.#totalBytes });
  }
}
