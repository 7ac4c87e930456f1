import type { Socket } from "node:net";
import { setDefaultHighWaterMark } from "node:stream";
import { LIMITS } from "../limits.ts";

/** Every open connection of the guest's, to count them, to see traffic, and to close the idle ones. */
export class GuestSockets {
  readonly #sockets = new Map<Socket, { bytes: number; idleSince: number }>();

  /** False if there are too many. */
  add(socket: Socket): boolean {
    socket.on("error", () => {});
    if (this.#sockets.size >= LIMITS.connections) return false;
    this.#sockets.set(socket, { bytes: 0, idleSince: performance.now() });
    this.#fitBuffers();
    socket.once("close", () => {
      this.#sockets.delete(socket);
      this.#fitBuffers();
    });
    return true;
  }

  /** For the streams made from now on. A gateway is the only thing in its process. */
  #fitBuffers(): void {
    const { largeBytes, largeUpToConnections, smallBytes } = LIMITS.buffers;
    setDefaultHighWaterMark(false, this.#sockets.size <= largeUpToConnections ? largeBytes : smallBytes);
  }

  /** Returns whether bytes moved since the last call. */
  sweep(now: number = performance.now()): boolean {
    let moved = false;
    for (const [socket, seen] of this.#sockets) {
      const bytes = socket.bytesRead + socket.bytesWritten;
      if (bytes !== seen.bytes) {
        moved = true;
        this.#sockets.set(socket, { bytes, idleSince: now });
      } else if (now - seen.idleSince > LIMITS.idleMs) socket.destroy();
    }
    return moved;
  }

  closeAll(): void {
    for (const socket of this.#sockets.keys()) socket.destroy();
  }
}
