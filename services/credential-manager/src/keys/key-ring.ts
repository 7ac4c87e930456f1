import { createCipheriv, createDecipheriv, createSecretKey, randomBytes } from "node:crypto";
import { PaddockError } from "#errors";
import { SecretValue } from "#secret";
import { keyedHash } from "#service";

/** A ciphertext opens only for the `purpose` that it was sealed for, so it cannot be moved to another row. */
export interface KeyRing {
  /** What every ciphertext under the first key begins with. */
  currentHeader: Buffer;
  seal(purpose: string, plain: Uint8Array): Buffer;
  open(purpose: string, sealed: Buffer): SecretValue;
}

// A ciphertext is the format (1 byte), the key's id (8), a nonce (12), a tag (16) and the AES-256-GCM output.
const FORMAT = 1;
const HEADER_END = 9;
const NONCE_END = 21;
const TAG_END = 37;

export const ROOT_PURPOSE = "root";

export function secretPurpose(tenant: string, name: string): string {
  return JSON.stringify(["secret", tenant, name]);
}

/** Each key is 64 hex digits. */
export function createKeyRing(hexKeys: string[]): KeyRing {
  const keys = hexKeys.map((hex) => ({
    key: createSecretKey(hex, "hex"),
    header: Buffer.concat([Buffer.of(FORMAT), keyedHash(hex.toLowerCase(), "key id", "")], HEADER_END),
  }));
  const [current] = keys;
  if (!current) throw new PaddockError("invalid_argument", "PADDOCK_SECRETS_KEYS needs a key");
  const boundTo = (header: Buffer, purpose: string): Buffer => Buffer.concat([header, Buffer.from(purpose)]);

  return {
    currentHeader: current.header,
    seal(purpose, plain) {
      const nonce = randomBytes(NONCE_END - HEADER_END);
      const cipher = createCipheriv("aes-256-gcm", current.key, nonce).setAAD(boundTo(current.header, purpose));
      const body = Buffer.concat([cipher.update(plain), cipher.final()]);
      return Buffer.concat([current.header, nonce, cipher.getAuthTag(), body]);
    },
    open(purpose, sealed) {
      const found = keys.find(({ header }) => header.equals(sealed.subarray(0, HEADER_END)));
      if (!found) throw unreadable(purpose, "its key is not in PADDOCK_SECRETS_KEYS; put that key back");
      let plain: SecretValue | undefined;
      try {
        const nonce = sealed.subarray(HEADER_END, NONCE_END);
        const decipher = createDecipheriv("aes-256-gcm", found.key, nonce, { authTagLength: TAG_END - NONCE_END });
        decipher.setAAD(boundTo(found.header, purpose)).setAuthTag(sealed.subarray(NONCE_END, TAG_END));
        plain = SecretValue.take(decipher.update(sealed.subarray(TAG_END)));
        decipher.final();
        return plain;
      } catch {
        plain?.wipe();
        throw unreadable(purpose, "it is damaged; set it again, or restore the database");
      }
    },
  };
}

function unreadable(purpose: string, why: string): PaddockError {
  const what = purpose === ROOT_PURPOSE ? "the root CA's key" : "the secret";
  return new PaddockError("secret_unreadable", `${what} cannot be decrypted: ${why}`);
}
