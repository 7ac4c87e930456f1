import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { posix } from "node:path";
import { Readable } from "node:stream";
import { extract } from "tar-stream";
import { messageOf, PaddockError } from "#errors";
import { decompressed } from "./compression.ts";

export interface Entry {
  type: "file" | "directory" | "symlink";
  mode: number;
  mtime: Date;
  linkname: string;
  size: number;
  sha256: string;
  open(): AsyncIterable<Buffer>;
}

/** By a path such as "/src/a.ts". It has "/", and every folder on the way to an entry. */
export type Archive = ReadonlyMap<string, Entry>;

const MAX_ENTRIES = 200_000;
const MAX_PATH_CHARACTERS = 4096;
const MAX_NAME_CHARACTERS_IN_ALL = 32_000_000;
const MAX_BYTES = 16 * 2 ** 30;

/**
 * Reads a tar archive from a tenant. The files' contents go one after another into `storePath`, and the names stay in
 * memory, so that no name or link in it ever means anything to this machine.
 */
export async function readArchive(input: AsyncIterable<Buffer>, storePath: string): Promise<Archive> {
  const blank = { mode: 0o755, mtime: new Date(), linkname: "", size: 0, sha256: "", open: () => Readable.from([]) };
  const folder: Entry = { ...blank, type: "directory" };
  const entries = new Map([["/", folder]]);
  let [bytes, characters, count] = [0, 0, 0];

  function add(path: string, entry: Entry): void {
    characters += path.length + entry.linkname.length;
    if (++count > MAX_ENTRIES || characters > MAX_NAME_CHARACTERS_IN_ALL) throw tooLarge(`${MAX_ENTRIES} entries`);
    if (path.length > MAX_PATH_CHARACTERS) throw tooLarge(`paths of ${MAX_PATH_CHARACTERS} characters`);
    if (path === "/") return;
    entries.set(path, entry);
    if (!entries.has(posix.dirname(path))) add(posix.dirname(path), folder);
  }

  const store = await open(storePath, "wx", 0o600);
  const tar = extract();
  const source = Readable.from(decompressed(input), { objectMode: false });
  source.on("error", (error) => tar.destroy(error)).pipe(tar);
  try {
    for await (const item of tar) {
      const { type, name, linkname, mode = 0, mtime = blank.mtime } = item.header;
      const start = bytes;
      const hash = createHash("sha256");
      // A folder has no content, whatever size it claims.
      if (type === "directory") item.resume();
      else {
        for await (const chunk of item as AsyncIterable<Buffer>) {
          bytes += chunk.length;
          if (bytes > MAX_BYTES) throw tooLarge("16 GiB");
          hash.update(chunk);
          await store.writeFile(chunk);
        }
      }
      const [path, size] = [posix.resolve("/", name), bytes - start];
      const linked = type === "link" && entries.get(posix.resolve("/", linkname ?? ""));
      const own = { ...blank, mode: mode & 0o7777, mtime };
      if (linked && linked.type === "file") add(path, linked);
      else if (type === "directory") add(path, { ...own, type });
      else if (type === "symlink") add(path, { ...own, type, linkname: linkname ?? "" });
      else if (type === "file" || type === "contiguous-file") {
        const read = (): AsyncIterable<Buffer> => createReadStream(storePath, { start, end: start + size - 1 });
        add(path, { ...own, type: "file", size, sha256: hash.digest("hex"), open: size > 0 ? read : blank.open });
      } else add("/", folder);
    }
    return entries;
  } catch (cause) {
    if (cause instanceof PaddockError) throw cause;
    if (cause instanceof Error && "syscall" in cause) {
      throw new PaddockError("disk_full", `the builder cannot keep the upload: ${cause.message}`, { cause });
    }
    const message = `the upload is not a tar archive, plain or compressed with gzip or zstd (${messageOf(cause)})`;
    throw new PaddockError("invalid_argument", message, { cause });
  } finally {
    source.destroy();
    await store.close();
  }
}

function tooLarge(limit: string): PaddockError {
  return new PaddockError("limit_exceeded", `an archive can have ${limit}; leave files out with .dockerignore`);
}
