import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { pack } from "tar-stream";
import type { Entry } from "./archive.ts";

export interface Packed {
  name: string;
  /** Default: a folder. */
  entry?: Entry;
}

/** A tar archive in which root owns everything. */
export async function* packEntries(entries: Packed[]): AsyncGenerator<Buffer> {
  const tar = pack();
  async function fill(): Promise<void> {
    for (const { name, entry } of entries) {
      const { type = "directory", mode, mtime, size, linkname } = entry ?? {};
      const sink = tar.entry({ name, type, mode, mtime, size, linkname });
      await pipeline(entry?.open() ?? Readable.from([]), sink);
    }
    tar.finalize();
  }
  fill().catch((error: Error) => tar.destroy(error));
  yield* tar as AsyncIterable<Buffer>;
}
