import type { Duplex } from "node:stream";
import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { PaddockError } from "#errors";

const MAX_BYTES = 65_536;

/** Writes a message after its length in four bytes. */
export function writeFramed<S extends DescMessage>(stream: Duplex, schema: S, message: MessageInitShape<S>): void {
  const body = toBinary(schema, create(schema, message));
  const length = Buffer.alloc(4);
  length.writeUInt32BE(body.length);
  stream.write(Buffer.concat([length, body]));
}

/** Reads one such message and not a byte more, so that the stream can then be handed on. */
export async function readFramed<S extends DescMessage>(stream: Duplex, schema: S): Promise<MessageShape<S>> {
  const length = (await readExactly(stream, 4)).readUInt32BE();
  if (length > MAX_BYTES) throw new PaddockError("limit_exceeded", `a frame of ${length} bytes is too large`);
  return fromBinary(schema, length === 0 ? new Uint8Array() : await readExactly(stream, length));
}

function readExactly(stream: Duplex, length: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    function attempt(): void {
      const bytes: Buffer | null = stream.read(length);
      if (!bytes && !stream.destroyed && !stream.readableEnded) return;
      stream.off("readable", attempt).off("end", attempt).off("close", attempt);
      if (bytes?.length === length) resolve(bytes);
      else reject(new PaddockError("unavailable", "the connection closed", { cause: stream.errored }));
    }
    stream.on("readable", attempt).on("end", attempt).on("close", attempt);
    attempt();
  });
}
