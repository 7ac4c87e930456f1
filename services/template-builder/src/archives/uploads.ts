import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Build } from "../builds/build.ts";
import { persist } from "../builds/builder-api.ts";
import { type Archive, readArchive } from "./archive.ts";

export interface Uploads {
  /** Fetches it on first use. */
  open(uploadId: string): Promise<Archive>;
}

export function createUploads({ id: buildId, api, dir, signal }: Build): Uploads {
  // Only the last is kept, which bounds a build's memory and disk.
  let last: { uploadId: string; archive: Archive } | undefined;
  let count = 0;

  async function* download(uploadId: string): AsyncGenerator<Buffer> {
    for (let offset = 0n; ; ) {
      const { data } = await persist(api.readUpload, { buildId, uploadId, offset }, signal);
      if (data.length === 0) return;
      offset += BigInt(data.length);
      yield Buffer.from(data.buffer, data.byteOffset, data.length);
    }
  }

  return {
    async open(uploadId) {
      if (last?.uploadId === uploadId) return last.archive;
      await rm(join(dir, `upload-${count}`), { force: true });
      last = { uploadId, archive: await readArchive(download(uploadId), join(dir, `upload-${++count}`)) };
      return last.archive;
    },
  };
}
