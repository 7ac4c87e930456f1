import { createInterface } from "node:readline";
import { PaddockError } from "#errors";

/** Far above the server's limit, which gives the exact error. */
const MAX_INPUT_BYTES = 1024 * 1024;

/** All of standard input, or at a terminal one line that is not shown. */
export async function readSecret(): Promise<string> {
  if (process.stdin.isTTY) return prompt();
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of process.stdin) {
    length += chunk.length;
    if (length > MAX_INPUT_BYTES) throw new PaddockError("invalid_argument", "the input is too long to be a secret");
    chunks.push(chunk);
  }
  const bytes = Buffer.concat(chunks);
  // Windows tools write UTF-16 or a byte-order mark, which the decoder removes.
  return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
}

async function prompt(): Promise<string> {
  // With no output stream, nothing is echoed.
  const lines = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write("Value (not shown): ");
  try {
    for await (const line of lines) return line;
    throw new PaddockError("canceled", "no value was given");
  } finally {
    lines.close();
    process.stderr.write("\n");
  }
}
