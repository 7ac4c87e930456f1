import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { PaddockError } from "#errors";

// A wrapped key: one byte of version, the nonce, the key under AES-256-GCM, and the tag.
const VERSION = Buffer.of(1);
const KEY_START = 13;
const TAG_START = 45;

/** A key for one object, and the form in which the database has it. */
export function newDataKey(storeKeyHex: string, objectId: string): { key: Buffer; wrappedKey: Buffer } {
  const key = randomBytes(TAG_START - KEY_START);
  const nonce = randomBytes(KEY_START - VERSION.length);
  const cipher = createCipheriv("aes-256-gcm", Buffer.from(storeKeyHex, "hex"), nonce).setAAD(Buffer.from(objectId));
  return { key, wrappedKey: Buffer.concat([VERSION, nonce, cipher.update(key), cipher.final(), cipher.getAuthTag()]) };
}

export function unwrapDataKey(storeKeyHex: string, { id, wrappedKey }: { id: string; wrappedKey: Buffer }): Buffer {
  try {
    const nonce = wrappedKey.subarray(VERSION.length, KEY_START);
    const decipher = createDecipheriv("aes-256-gcm", Buffer.from(storeKeyHex, "hex"), nonce, { authTagLength: 16 });
    decipher.setAAD(Buffer.from(id)).setAuthTag(wrappedKey.subarray(TAG_START));
    return Buffer.concat([decipher.update(wrappedKey.subarray(KEY_START, TAG_START)), decipher.final()]);
  } catch {
    throw new PaddockError(
      "setup_failed",
      `object ${id} was stored under another PADDOCK_STORE_KEY; set that key again`,
    );
  }
}
