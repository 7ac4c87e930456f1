import { randomBytes } from "node:crypto";
import { open } from "node:fs/promises";
import { fileNames, MANIFEST_VERSION, type Manifest } from "./manifest.ts";
import { commandTypes, encodeCommand, MAX_WRITE_BYTES, STREAM_HEADER } from "./send-stream.ts";

const BLOCK_BYTES = 4096;
const ZEROS = Buffer.alloc(1024 * 1024);

/** What `btrfs send` would write for a template's snapshot. Made this way, it needs neither root nor btrfs. */
export async function* templateStream(template: { diskPath: string; digest: string }): AsyncGenerator<Buffer> {
  const { digest } = template;
  const disk = await open(template.diskPath);
  try {
    const { size } = await disk.stat();
    const manifest: Manifest = {
      version: MANIFEST_VERSION,
      id: digest,
      tenant: "",
      template: digest,
      ancestors: [],
      diskBytes: size,
    };
    yield Buffer.concat([
      STREAM_HEADER,
      encodeCommand(commandTypes.subvolume, { path: "template", uuid: randomBytes(16), transaction: 1 }),
      encodeCommand(commandTypes.makeFile, { path: fileNames.manifest, inode: 257 }),
      ...writes(fileNames.manifest, Buffer.from(JSON.stringify(manifest)), 0),
      encodeCommand(commandTypes.makeFile, { path: fileNames.disk, inode: 258 }),
      encodeCommand(commandTypes.truncate, { path: fileNames.disk, size }),
    ]);
    const buffer = Buffer.alloc(ZEROS.length);
    for (let offset = 0; offset < size; ) {
      const { bytesRead } = await disk.read(buffer, 0, buffer.length, offset);
      if (bytesRead === 0) throw new Error(`${template.diskPath} shrank while it was read`);
      const data = buffer.subarray(0, bytesRead);
      if (!isZero(data)) yield Buffer.concat([...writes(fileNames.disk, data, offset)]);
      offset += bytesRead;
    }
    yield encodeCommand(commandTypes.end);
  } finally {
    await disk.close();
  }
}

/** Leaves out the blocks of zeros, so that the file stays sparse. */
function* writes(path: string, data: Buffer, offset: number): Generator<Buffer> {
  for (let start = 0; start < data.length; ) {
    let end = start;
    while (end - start < MAX_WRITE_BYTES && !isZero(data.subarray(end, end + BLOCK_BYTES))) end += BLOCK_BYTES;
    if (end > start) {
      yield encodeCommand(commandTypes.write, { path, offset: offset + start, data: data.subarray(start, end) });
    }
    start = Math.max(end, start + BLOCK_BYTES);
  }
}

function isZero(data: Buffer): boolean {
  return data.equals(ZEROS.subarray(0, data.length));
}
