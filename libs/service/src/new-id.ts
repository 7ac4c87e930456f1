import { randomBytes } from "node:crypto";

// Crockford's base 32: valid in a hostname, and hard to misread.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

/** The prefix, a hyphen and 80 random bits, such as `sbx-4k9w0c2hq7m1x8zr`. */
export function newId(prefix: string): string {
  return `${prefix}-${Array.from(randomBytes(16), (byte) => ALPHABET[byte % 32]).join("")}`;
}
