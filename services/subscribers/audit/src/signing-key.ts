import { createPrivateKey, generateKeyPairSync, type KeyObject, sign } from "node:crypto";
import type { Migration, Sql } from "#subscriber";

export interface SigningKey {
  /** In hex. */
  publicKey: string;
  /** Gives the signature in hex. */
  sign(text: Buffer): string;
}

export const signingKeyMigration: Migration = {
  name: "signing-key-1",
  script: "create table signing_key (version integer primary key, pem text not null);",
};

/** Makes the key on first use. A replay keeps it, so earlier exports can still be checked. */
export async function openSigningKey(sql: Sql): Promise<SigningKey> {
  const fresh = generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" });
  await sql`insert into signing_key values (1, ${fresh.toString()}) on conflict do nothing`;
  const [{ pem }] = await sql<[{ pem: string }]>`select pem from signing_key where version = 1`;
  return signingKeyOf(createPrivateKey(pem));
}

export function signingKeyOf(key: KeyObject): SigningKey {
  return {
    publicKey: Buffer.from(key.export({ format: "jwk" }).x ?? "", "base64url").toString("hex"),
    sign: (text) => sign(null, text, key).toString("hex"),
  };
}
