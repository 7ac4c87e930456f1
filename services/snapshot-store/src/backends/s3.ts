import { Agent } from "node:https";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import pLimit from "p-limit";
import { messageOf, PaddockError } from "#errors";
import { hostOf, verifying } from "#links";
import type { Backend, PartAddress } from "./backend.ts";

export interface S3Options {
  endpoint: string;
  region: string;
  bucket: string;
  prefix: string;
  accessKeyId: string;
  secretAccessKey: string;
  grantSeconds: number;
}

const PARALLEL_DELETES = 8;

/** Keeps each part under the key `<prefix><object>/<index>`. Nodes reach the parts through presigned URLs. */
export async function openS3Backend(options: S3Options): Promise<Backend> {
  const { endpoint, region, bucket, prefix, accessKeyId, secretAccessKey } = options;
  const hosts = [hostOf(new URL(endpoint))];
  // Given only options, the client leaves them out of a large upload.
  const httpsAgent = new Agent({ keepAlive: true, maxSockets: 50, ...verifying({ hosts }) });
  const client = new S3Client({
    endpoint,
    region,
    credentials: { accessKeyId, secretAccessKey },
    forcePathStyle: true,
    // Any other mode may ask the cloud's metadata service where it runs.
    defaultsMode: "standard",
    // Otherwise a presigned PUT carries the checksum of an empty body. Parts have hashes of their own.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: { connectionTimeout: 3000, socketTimeout: 20_000, httpsAgent },
  });
  const limit = pLimit(PARALLEL_DELETES);
  const locationOf = ({ objectId, part }: PartAddress): { Bucket: string; Key: string } => ({
    Bucket: bucket,
    Key: `${prefix}${objectId}/${part}`,
  });

  function fail(error: unknown): never {
    const detail = `${(error as Error).name}: ${messageOf(error)}`;
    const message = `the bucket "${bucket}" at ${new URL(endpoint).host} failed (${detail}); check PADDOCK_S3_*`;
    throw new PaddockError("store_unavailable", message, { cause: error });
  }

  async function list(objectId: string): Promise<{ Key?: string; Size?: number }[]> {
    const parts = [];
    for await (const page of paginateListObjectsV2({ client }, { Bucket: bucket, Prefix: `${prefix}${objectId}/` })) {
      parts.push(...(page.Contents ?? []));
    }
    return parts;
  }

  // A wrong bucket or key shows at the start, and not at the first suspend.
  await list("none").catch(fail);
  return {
    location: `s3://${bucket}/${prefix}`,
    grant(address, method) {
      const lifetime = { expiresIn: options.grantSeconds };
      return method === "PUT"
        ? getSignedUrl(client, new PutObjectCommand(locationOf(address)), lifetime)
        : getSignedUrl(client, new GetObjectCommand(locationOf(address)), lifetime);
    },
    async put(address, sealed) {
      await client.send(new PutObjectCommand({ ...locationOf(address), Body: sealed })).catch(fail);
    },
    async get(address) {
      const { Body } = await client.send(new GetObjectCommand(locationOf(address))).catch(fail);
      return Buffer.from((await Body?.transformToByteArray().catch(fail)) ?? []);
    },
    measure: async (objectId) => (await list(objectId).catch(fail)).reduce((sum, { Size = 0 }) => sum + Size, 0),
    async delete(objectId) {
      // One by one, because the call for many needs a checksum that some servers refuse.
      const parts = await list(objectId).catch(fail);
      const deletes = parts.map(({ Key }) =>
        limit(() => client.send(new DeleteObjectCommand({ Bucket: bucket, Key }))),
      );
      await Promise.all(deletes).catch(fail);
    },
  };
}
