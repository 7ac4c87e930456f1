import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { PaddockError } from "#errors";
import { keyedHash } from "#service";

/** Where a sealed value is kept. The key follows from it and the cluster's secret, so a value opens in no other row. */
export interface SealedPlace {
  kind: "environment" | "hooks" | "template-config" | "webhook-url" | "build" | "build-log" | "upload";
  id: string;
}

// A sealed value is the format (1 byte), a nonce (12), a tag (16) and the output of AES-256-GCM.
const FORMAT = 1;
const NONCE_END = 13;
const TAG_END = 29;

/** What Postgres has erased lives on in its files, WAL and backups, so it never gets a private value in plain text. */
export function sealValue(secret: string, { kind, id }: SealedPlace, plain: Uint8Array | string): Buffer {
  const nonce = randomBytes(NONCE_END - 1);
  const cipher = createCipheriv("aes-256-gcm", keyedHash(secret, kind, id), nonce);
  const body = [cipher.update(plain), cipher.final()];
  return Buffer.concat([Buffer.of(FORMAT), nonce, cipher.getAuthTag(), ...body]);
}

export function unsealValue(secret: string, { kind, id }: SealedPlace, sealed: Uint8Array): Buffer {
  try {
    const nonce = sealed.subarray(1, NONCE_END);
    const options = { authTagLength: TAG_END - NONCE_END };
    const decipher = createDecipheriv("aes-256-gcm", keyedHash(secret, kind, id), nonce, options);
    decipher.setAuthTag(sealed.subarray(NONCE_END, TAG_END));
    return Buffer.concat([decipher.update(sealed.subarray(TAG_END)), decipher.final()]);
  } catch (cause) {
    const message = `the stored ${kind} of ${id} cannot be decrypted; it is damaged, or PADDOCK_CLUSTER_SECRET has changed`;
    throw new PaddockError("secret_unreadable", message, { cause });
  }
}
