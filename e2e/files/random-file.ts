import { createHash, randomBytes } from "node:crypto";

const MIB = 1024 * 1024;

/** Random bytes as a stream. `hash` gives their SHA-1 once they are all taken, which an emulated guest computes quickly. */
export function randomFile(size: number) {
  const hash = createHash("sha1");
  function* chunks() {
    for (let left = size; left > 0; left -= MIB) {
      const chunk = randomBytes(Math.min(left, MIB));
      hash.update(chunk);
      yield chunk;
    }
  }
  return { chunks: chunks(), hash: () => hash.copy().digest("hex") };
}

export async function hashOf(chunks: AsyncIterable<Uint8Array>) {
  const hash = createHash("sha1");
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest("hex");
}
