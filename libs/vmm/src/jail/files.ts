// A VMM owns its jail's root and may have been taken over, so root follows no link that it finds there.
import { once } from "node:events";
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { PaddockError } from "#errors";
import { jailFiles } from "../backend.ts";

const openPathOnly = 0o10000000;

export async function openJailFile(root: string, name: string): Promise<FileHandle> {
  const file = await open(join(root, name), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  if ((await file.stat()).isFile()) return file;
  await file.close();
  throw new PaddockError("vmm_failed", `its ${name} is not a plain file`);
}

/** Going through a descriptor also lifts the limit of 108 bytes on a socket's path. */
export async function connectToVmm(
  root: string,
  signal: AbortSignal,
  name: string = jailFiles.socket,
): Promise<Socket> {
  const entry = await open(join(root, name), openPathOnly | constants.O_NOFOLLOW);
  try {
    if (!(await entry.stat()).isSocket()) throw new PaddockError("vmm_failed", "its socket has been replaced");
    signal.throwIfAborted();
    const socket = connect(`/proc/self/fd/${entry.fd}`).on("error", () => {});
    await once(socket, "connect");
    return socket;
  } finally {
    await entry.close();
  }
}
