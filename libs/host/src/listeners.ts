// Listening sockets as bare descriptors, to hand to another process. Node would accept on its own.
import { closeSync } from "node:fs";
import type { NetworkNamespace } from "./namespace.ts";
import { systemCall } from "./system-calls.ts";

const [unix, inet] = [1, 2];
const types = { tcp: 1, udp: 2 };
const nonBlockingCloseOnExec = 0x800 | 0x80000;
const reuseAddress = [1, 2];
const transparent = [0, 19];
const backlog = 1024;

/** A TCP listener is transparent, so that TPROXY can hand it connections to any address. */
export function openListener(
  namespace: NetworkNamespace,
  { protocol, address, port }: { protocol: "tcp" | "udp"; address: string; port: number },
): number {
  const name = Buffer.alloc(16);
  name.writeUInt16LE(inet);
  name.writeUInt16BE(port, 2);
  name.set(address.split(".").map(Number), 4);
  const fd = namespace.enter(() => systemCall("socket", inet, types[protocol] | nonBlockingCloseOnExec, 0));
  return bound(
    fd,
    name,
    protocol === "tcp" ? { options: [reuseAddress, transparent], listens: true } : { options: [], listens: false },
  );
}

/** A Unix socket. The path has at most 107 bytes, and nothing is there yet. */
export function listenOnPath(path: string): number {
  const name = Buffer.concat([Buffer.of(unix, 0), Buffer.from(`${path}\0`)]);
  return bound(systemCall("socket", unix, types.tcp | nonBlockingCloseOnExec, 0), name, { options: [], listens: true });
}

function bound(fd: number, name: Buffer, { options, listens }: { options: number[][]; listens: boolean }): number {
  try {
    for (const option of options) systemCall("setsockopt", fd, ...option, Int32Array.of(1), 4);
    systemCall("bind", fd, name, name.length);
    if (listens) systemCall("listen", fd, backlog);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}
