import type { S3Client } from "@aws-sdk/client-s3";
import { messageOf, PaddockError } from "#errors";

export interface S3Keys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

/**
 * When to sign a URL, and for how many seconds, so that it ends no later than the credentials that sign it. The SDK
 * renews those before they expire, and goes on giving the old ones if it cannot.
 */
export async function grantLifetime(
  signer: S3Client,
  grantSeconds: number,
): Promise<{ signingDate: Date; expiresIn: number }> {
  const { expiration } = await signer.config.credentials().catch(failToFind);
  const signingDate = new Date();
  const leftSeconds = expiration ? Math.floor((expiration.getTime() - signingDate.getTime()) / 1000) : grantSeconds;
  if (leftSeconds >= 1) return { signingDate, expiresIn: Math.min(grantSeconds, leftSeconds) };
  const message = "the store's AWS credentials have expired, and their source gives no new ones; its log says why";
  throw new PaddockError("store_unavailable", message);
}

function failToFind(cause: unknown): never {
  throw new PaddockError(
    "store_unavailable",
    `the store has no credentials for its bucket (${messageOf(cause)}). Set PADDOCK_S3_ACCESS_KEY_ID and ` +
      "PADDOCK_S3_SECRET_ACCESS_KEY, or give it an AWS role or profile. `paddock up` passes on no AWS_* variable of " +
      "your shell, so set such a one with `paddock config set`",
    { cause },
  );
}
