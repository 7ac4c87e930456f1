import type { Socket } from "node:net";
import { systemCall } from "./system-calls.ts";

const [tcp, tcpInfo] = [6, 11];
/** The offsets of `tcpi_bytes_acked` and `tcpi_bytes_received` in `struct tcp_info`, and the end of the latter. */
const [ackedAt, receivedAt, infoBytes] = [120, 128, 136];

/**
 * The bytes that the peer of a TCP or TLS socket has acknowledged or sent, or undefined once it is closed. Node's own
 * count of written bytes includes the megabytes that may wait in the kernel, so a slow link would seem to stand still.
 */
export function bytesMoved(socket: Socket): number | undefined {
  const fd = (socket as { _handle?: { fd?: number } })._handle?.fd ?? -1;
  if (socket.destroyed || fd < 0) return undefined;
  const info = Buffer.alloc(infoBytes);
  systemCall("getsockopt", fd, tcp, tcpInfo, info, Uint32Array.of(infoBytes));
  return Number(info.readBigUInt64LE(ackedAt) + info.readBigUInt64LE(receivedAt));
}
