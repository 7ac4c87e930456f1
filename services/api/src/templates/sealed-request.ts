import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { PaddockError } from "#errors";
import { type BuildTemplateRequest, BuildTemplateRequestSchema } from "#proto/api/v1/template_pb";
import { keyedHash } from "#service";

const VERSION = 1;
const NONCE_END = 13;
const TAG_END = NONCE_END + 16;

/** A request holds passwords, and what Postgres has erased lives on in its backups. */
export function sealRequest(secret: string, buildId: string, request: BuildTemplateRequest): Buffer {
  const nonce = randomBytes(NONCE_END - 1);
  const cipher = createCipheriv("aes-256-gcm", keyedHash(secret, "build", buildId), nonce);
  const body = Buffer.concat([cipher.update(toBinary(BuildTemplateRequestSchema, request)), cipher.final()]);
  return Buffer.concat([Buffer.of(VERSION), nonce, cipher.getAuthTag(), body]);
}

export function unsealRequest(secret: string, buildId: string, sealed: Buffer): BuildTemplateRequest {
  try {
    const cipher = createDecipheriv("aes-256-gcm", keyedHash(secret, "build", buildId), sealed.subarray(1, NONCE_END));
    cipher.setAuthTag(sealed.subarray(NONCE_END, TAG_END));
    const plain = Buffer.concat([cipher.update(sealed.subarray(TAG_END)), cipher.final()]);
    return fromBinary(BuildTemplateRequestSchema, plain);
  } catch (cause) {
    const message = "the cluster's secret has changed since the build was accepted; run it again";
    throw new PaddockError("secret_unreadable", message, { cause });
  }
}
