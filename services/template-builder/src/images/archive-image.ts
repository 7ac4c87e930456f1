import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { PaddockError } from "#errors";
import type { Archive, Entry } from "../archives/archive.ts";
import { lookUp } from "../archives/select.ts";
import { findManifest, type Image, MAX_JSON_BYTES, MAX_LAYERS, parseJson, readConfig } from "./image.ts";

const savedImages = z.array(z.object({ Config: z.string(), Layers: z.array(z.string()).max(MAX_LAYERS) }));

/** Reads what `docker save` writes, or an OCI layout. */
export async function imageInArchive(archive: Archive): Promise<Image> {
  function file(path: string): Entry {
    const entry = lookUp(archive, path)?.entry;
    if (entry?.type === "file") return entry;
    throw unsupported(`the archive has no ${JSON.stringify(path.slice(0, 200))}; make it with \`docker save\``);
  }
  function read(path: string): Promise<Buffer> {
    if (file(path).size > MAX_JSON_BYTES) throw unsupported("a manifest or a configuration can have 4 MiB");
    return buffer(file(path).open());
  }
  function blob(digest: string): string {
    const path = `blobs/${digest.replace(":", "/")}`;
    if (`sha256:${file(path).sha256}` === digest) return path;
    throw unsupported(`the archive is damaged: ${path} has another digest`);
  }
  async function findParts(): Promise<{ Config: string; Layers: string[] }> {
    if (archive.has("/index.json") && !archive.has("/manifest.json")) {
      const { config, layers } = await findManifest(await read("index.json"), (digest) => read(blob(digest)));
      return { Config: blob(config.digest), Layers: layers.map(({ digest }) => blob(digest)) };
    }
    const [only, ...others] = parseJson(savedImages, await read("manifest.json"), "manifest.json");
    if (only && others.length === 0) return only;
    throw unsupported("the archive must hold exactly one image");
  }

  const parts = await findParts();
  const layers = parts.Layers.map(file);
  return {
    id: layers.map(({ sha256 }) => `sha256:${sha256}`).join(),
    config: readConfig(await read(parts.Config)),
    fetchLayers: async () => layers,
  };
}

function unsupported(message: string): PaddockError {
  return new PaddockError("image_unsupported", message);
}
