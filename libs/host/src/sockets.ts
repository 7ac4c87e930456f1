import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { toPaddockError } from "#errors";
import { guestLink } from "./dead-end.ts";
import type { NetworkNamespace } from "./namespace.ts";
import { systemCall } from "./system-calls.ts";

const [inet, stream] = [2, 1];
const nonBlockingCloseOnExec = 0x800 | 0x80000;
const tunSetInterface = 0x400454ca;
const tunSetOwner = 0x400454cc;
const tapWithVirtioHeader = 0x0002 | 0x1000 | 0x4000;

/** Opens a TCP connection from inside the namespace. The signal covers only the connecting. */
export async function connectIn(
  namespace: NetworkNamespace,
  options: { host: string; port: number; signal: AbortSignal },
): Promise<Socket> {
  const { host, port, signal } = options;
  const fd = namespace.enter(() => systemCall("socket", inet, stream | nonBlockingCloseOnExec, 0));
  // Without `manualStart` Node would read from the socket before it is connected.
  const socket = new Socket({ fd, manualStart: true } as SocketConstructorOpts);
  try {
    await once(socket.connect({ host, port }), "connect", { signal });
    return socket.setNoDelay(true);
  } catch (error) {
    socket.on("error", () => {}).destroy();
    throw toPaddockError(error, "unavailable");
  }
}

/** The guest's end of a tap: each read or write is one frame behind a virtio header. The caller closes it. */
export function openTap(namespace: NetworkNamespace, name: string): number {
  const fd = namespace.enter(() => openSync("/dev/net/tun", "r+"));
  try {
    const request = Buffer.alloc(40);
    request.write(name, 0, 15);
    request.writeUInt16LE(tapWithVirtioHeader, 16);
    systemCall("ioctl", fd, tunSetInterface, request);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/** Makes `uid` the one account besides root that may open a dead end's tap. */
export function giveTap(namespace: NetworkNamespace, uid: number): void {
  const fd = openTap(namespace, guestLink.tap);
  try {
    systemCall("ioctl", fd, tunSetOwner, BigInt(uid));
  } finally {
    closeSync(fd);
  }
}
