import { connect, type Socket } from "node:net";
import { errorOf, type Sandbox } from "#domain";
import type { SandboxStats } from "#proto/api/v1/stats_pb";
import { SpliceRequestSchema, SpliceResponseSchema } from "#proto/node/v1/control_pb";
import { nodeToken, readFramed, writeFramed } from "#service";

interface SpliceOptions {
  address: string;
  sandbox: Sandbox;
  secret: string;
  /** Ends the connection too. */
  signal: AbortSignal;
}

/** Opens a connection to a sandbox's agent, through its node. */
export async function splice(options: SpliceOptions): Promise<Socket> {
  return (await askNode(options)).socket;
}

export async function askNode(
  options: SpliceOptions & { statsOnly?: boolean },
): Promise<{ socket: Socket; stats?: SandboxStats }> {
  const { address, sandbox, secret, signal, statsOnly } = options;
  const colon = address.lastIndexOf(":");
  const socket = connect({
    host: address.slice(0, colon),
    port: Number(address.slice(colon + 1)),
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 15_000,
    signal,
  });
  // Whoever reads the socket learns of a fault from its closing.
  socket.on("error", () => {});
  try {
    const { id: sandboxId, epoch, nodeId } = sandbox;
    writeFramed(socket, SpliceRequestSchema, { token: nodeToken(secret, nodeId), sandboxId, epoch, statsOnly });
    const { failure, stats } = await readFramed(socket, SpliceResponseSchema);
    if (failure) throw errorOf(failure);
    return { socket, stats };
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
