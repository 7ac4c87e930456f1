import { randomUUID } from "node:crypto";
import { link, mkdir, open, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { type Logger, requireSpareDisk } from "#service";
import { MAX_SEALED_PART_BYTES } from "#snapshot-format";
import type { Backend, PartAddress } from "./backend.ts";
import { serveGrants, signGrant } from "./folder-grants.ts";

/** Keeps each part in the file `<object>/<index>`, and serves the parts itself. */
export async function openFolderBackend(options: {
  dir: string;
  secret: string;
  grantSeconds: number;
  log: Logger;
}): Promise<Backend> {
  const { dir, secret, grantSeconds, log } = options;
  const pathOf = ({ objectId, part }: PartAddress): string => join(dir, objectId, String(part));
  await mkdir(dir, { recursive: true, mode: 0o700 });

  /** A part appears whole and durable, and the first write of it stands. */
  async function write(address: PartAddress, data: Buffer | AsyncIterable<Buffer>): Promise<void> {
    const folder = join(dir, address.objectId);
    const partial = join(folder, `partial-${randomUUID()}`);
    try {
      if (await mkdir(folder, { recursive: true })) await syncFolder(dir);
      await writeFile(partial, data, { flush: true, mode: 0o600 });
      await link(partial, pathOf(address)).catch(ignoring("EEXIST"));
      await syncFolder(folder);
    } catch (error) {
      throw folderFault(error);
    } finally {
      await rm(partial, { force: true });
    }
  }

  async function measure(objectId: string): Promise<number> {
    let bytes = 0;
    for (const name of (await readdir(join(dir, objectId)).catch(ignoring("ENOENT"))) ?? []) {
      if (/^\d+$/.test(name)) bytes += (await stat(join(dir, objectId, name))).size;
    }
    return bytes;
  }

  const requireRoom = (): Promise<void> => requireSpareDisk(dir, MAX_SEALED_PART_BYTES, "the snapshot store's folder");

  return {
    location: join(dir, "/"),
    requireRoom,
    grant: async (address, method) =>
      signGrant(secret, { ...address, method, expiresMs: Date.now() + grantSeconds * 1000 }),
    put: write,
    get: (address) => readFile(pathOf(address)).catch((error: unknown) => Promise.reject(folderFault(error))),
    measure: (objectId) => measure(objectId).catch((error: unknown) => Promise.reject(folderFault(error))),
    delete: (objectId) => rm(join(dir, objectId), { recursive: true, force: true }),
    serve: serveGrants({
      secret,
      pathOf,
      write: (address, data) => requireRoom().then(() => write(address, data)),
      log,
    }),
  };
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

function ignoring(code: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== code) throw error;
  };
}

function folderFault(error: unknown): PaddockError {
  const { code } = error as NodeJS.ErrnoException;
  return code === "ENOSPC" || code === "EDQUOT"
    ? new PaddockError("disk_full", "the snapshot store's folder is full; delete snapshots, or give it more space")
    : new PaddockError("store_unavailable", `the store's folder failed: ${messageOf(error)}`, { cause: error });
}
