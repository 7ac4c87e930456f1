import type { Socket } from "node:net";

/**
 * Closes a TCP socket so that the peer sees a failure, and the kernel drops what it still held for it.
 * `outer` is the TLS socket around it, if any. Node leaks the descriptor of a socket that is reset during its shutdown.
 */
export function reset(socket: Socket, outer: Socket = socket): void {
  if (!socket.destroyed && !socket.connecting && !outer.destroyed && !outer.writableEnded) socket.resetAndDestroy();
  else outer.destroy();
}
