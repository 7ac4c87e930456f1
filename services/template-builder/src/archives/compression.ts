import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { messageOf, PaddockError } from "#errors";
import { pipeThrough } from "#snapshot-format";

const TAR_MAGIC_AT = 257;
const TAR_MAGIC = "ustar";

/** Undoes gzip or zstd, and passes anything else through. */
export async function* decompressed(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const iterator = input[Symbol.asyncIterator]();
  let inputFault: unknown;
  async function* rest(head: Buffer): AsyncGenerator<Buffer> {
    yield head;
    try {
      yield* { [Symbol.asyncIterator]: () => iterator };
    } catch (error) {
      inputFault = error;
      throw error;
    }
  }
  try {
    const head = await readAtLeast(iterator, 4);
    const magic = head.toString("hex", 0, 4);
    try {
      if (magic.startsWith("1f8b")) {
        yield* pipeline(
          Readable.from(rest(head), { objectMode: false }),
          createGunzip({ chunkSize: 2 ** 18 }),
          () => {},
        );
      } else yield* magic === "28b52ffd" ? pipeThrough("zstd", ["-d", "-q", "-c"], { input: rest(head) }) : rest(head);
    } catch (cause) {
      throw (
        inputFault ?? new PaddockError("invalid_argument", `the archive is damaged: ${messageOf(cause)}`, { cause })
      );
    }
  } finally {
    await iterator.return?.();
  }
}

/** As Docker's ADD decides it: by the content. */
export async function isTarArchive(name: string, content: AsyncIterable<Buffer>): Promise<boolean> {
  if (/\.(tar\.(xz|bz2)|txz|tbz2?)$/.test(name)) {
    throw new PaddockError("build_failed", `ADD cannot unpack "${name}"; COPY it, and unpack it in a RUN step`);
  }
  const plain = decompressed(content);
  const head = await readAtLeast(plain, TAR_MAGIC_AT + TAR_MAGIC.length).catch(() => Buffer.of());
  await plain.return(undefined);
  return head.toString("latin1", TAR_MAGIC_AT, TAR_MAGIC_AT + TAR_MAGIC.length) === TAR_MAGIC;
}

async function readAtLeast(iterator: AsyncIterator<Buffer>, bytes: number): Promise<Buffer> {
  let head: Buffer = Buffer.of();
  while (head.length < bytes) {
    const next = await iterator.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  return head;
}
