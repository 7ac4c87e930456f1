import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { join } from "node:path";
import { BuildLogKind } from "#proto/api/v1/template_pb";
import type { Build } from "../builds/build.ts";
import { findManifest, type Image, readConfig } from "./image.ts";
import { parseReference } from "./reference.ts";
import { runSkopeo } from "./skopeo.ts";

/** Asks the registry at every build, so that a tag that has moved is followed, and a login is checked. */
export async function imageInRegistry(build: Build, name: string): Promise<Image> {
  const reference = parseReference(name);
  const address = (version: string): string => `docker://${reference.registry}/${reference.repository}${version}`;
  const inspect = (version: string, ...flags: string[]): Promise<Buffer> =>
    runSkopeo(build, reference, ["inspect", "--raw", ...flags, address(version)]);

  const { bytes, layers } = await findManifest(await inspect(reference.version), (digest) => inspect(`@${digest}`));
  const pinned = `@sha256:${createHash("sha256").update(bytes).digest("hex")}`;
  return {
    // skopeo checks each layer against its digest.
    id: layers.map(({ digest }) => digest).join(),
    config: readConfig(await inspect(pinned, "--config")),
    async fetchLayers() {
      build.log.add(BuildLogKind.OUTPUT, `Pulling ${reference.registry}/${reference.repository}${pinned}`);
      const dir = await mkdtemp(join(build.dir, "image-"));
      await runSkopeo(build, reference, ["copy", "--quiet", "--preserve-digests", address(pinned), `dir:${dir}`]);
      return layers.map(({ digest, size }) => ({
        size,
        open: () => createReadStream(join(dir, digest.slice("sha256:".length)), { highWaterMark: 2 ** 20 }),
      }));
    },
  };
}
