import type { NatsConnection } from "@nats-io/transport-node";

/** Longer than an election takes, and well within a node's grant. */
const PATIENCE_MS = 10_000;

/**
 * A server that is cut off from the others still answers its clients' pings, so they would stay with it. The function
 * that this returns watches calls that need the others, and moves on to the next server when all have failed for long.
 */
export function leaveIslands(connection: NatsConnection, serverCount: number): <T>(call: Promise<T>) => Promise<T> {
  let calmMs = performance.now();
  let failingMs: number | undefined;

  function calm(): void {
    calmMs = performance.now();
    failingMs = undefined;
  }

  return async (call) => {
    const sentMs = performance.now();
    try {
      const answer = await call;
      calm();
      return answer;
    } catch (error) {
      if (sentMs >= calmMs) failingMs ??= sentMs;
      if (serverCount > 1 && failingMs !== undefined && performance.now() - failingMs >= PATIENCE_MS) {
        calm();
        connection.reconnect().catch(() => {});
      }
      throw error;
    }
  };
}
