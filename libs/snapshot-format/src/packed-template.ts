import { createReadStream, createWriteStream } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { type Compression, compress } from "./compression.ts";
import { fileNames } from "./manifest.ts";
import { OBJECT_FORMAT } from "./parts.ts";
import { templateStream } from "./template-stream.ts";

/** A folder with a template's disk. */
export interface TemplateFolder {
  dir: string;
  digest: string;
}

const STREAM_FILE = `stream-${OBJECT_FORMAT}.zst`;
const FACTS_FILE = `stream-${OBJECT_FORMAT}.json`;
const factsSchema = z.object({ digest: z.string(), streamBytes: z.number() });

/** Writes the compressed stream beside the disk, once, so that each installation has only to seal it. */
export async function packTemplate(template: TemplateFolder, signal?: AbortSignal): Promise<void> {
  if (await isTemplatePacked(template)) return;
  const { dir, digest } = template;
  const { output, inputBytes } = await readTemplateStream(template, signal);
  const partial = join(dir, `${STREAM_FILE}.partial`);
  await pipeline(output, createWriteStream(partial, { flush: true }));
  await rename(partial, join(dir, STREAM_FILE));
  await writeFile(join(dir, FACTS_FILE), JSON.stringify({ digest, streamBytes: inputBytes() }));
}

export async function isTemplatePacked(template: TemplateFolder): Promise<boolean> {
  return (await packedStreamBytes(template)) !== undefined;
}

/** The compressed stream: the packed one, or else one made from the disk. */
export async function readTemplateStream(template: TemplateFolder, signal?: AbortSignal): Promise<Compression> {
  const { dir, digest } = template;
  const streamBytes = await packedStreamBytes(template);
  if (streamBytes === undefined)
    return compress(templateStream({ diskPath: join(dir, fileNames.disk), digest }), signal);
  const output = createReadStream(join(dir, STREAM_FILE), { highWaterMark: 1024 * 1024, signal });
  return { output, inputBytes: () => streamBytes };
}

async function packedStreamBytes({ dir, digest }: TemplateFolder): Promise<number | undefined> {
  try {
    const facts = factsSchema.parse(JSON.parse(await readFile(join(dir, FACTS_FILE), "utf8")));
    return facts.digest === digest ? facts.streamBytes : undefined;
  } catch {
    return undefined;
  }
}
