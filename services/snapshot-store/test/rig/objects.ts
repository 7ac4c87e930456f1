import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { DeleteObjectCommand, GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import type { TestS3 } from "#testbed";
import { MARKER_PREFIX } from "../../src/catalogue/claim-backend.ts";

/** The back end as its owner sees it. A key is `<object>/<part>`. */
export interface Objects {
  keys(): Promise<string[]>;
  read(key: string): Promise<Buffer>;
  write(key: string, data: Buffer): Promise<unknown>;
  remove(key: string): Promise<unknown>;
}

const isPart = (key: string) => key.includes("/") && !key.startsWith(MARKER_PREFIX);

export function folderObjects(dir: string): Objects {
  return {
    keys: async () => (await readdir(dir, { recursive: true })).filter(isPart),
    read: (key) => readFile(join(dir, key)),
    write: (key, data) => writeFile(join(dir, key), data),
    remove: (key) => rm(join(dir, key)),
  };
}

export function s3Objects({ client, env }: TestS3): Objects {
  const at = (key: string) => ({ Bucket: env.PADDOCK_S3_BUCKET, Key: `paddock/${key}` });
  return {
    async keys() {
      const { Contents = [] } = await client.send(new ListObjectsV2Command({ ...at(""), Prefix: "paddock/" }));
      return Contents.map(({ Key = "" }) => Key.slice("paddock/".length)).filter(isPart);
    },
    async read(key) {
      const { Body } = await client.send(new GetObjectCommand(at(key)));
      return Buffer.from((await Body?.transformToByteArray()) ?? []);
    },
    write: (key, Body) => client.send(new PutObjectCommand({ ...at(key), Body })),
    remove: (key) => client.send(new DeleteObjectCommand(at(key))),
  };
}
