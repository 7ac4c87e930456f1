import { connect, type Socket } from "node:net";
import { errorOf, type Sandbox } from "#domain";
import { SpliceRequestSchema, SpliceResponseSchema } from "#proto/node/v1/control_pb";
import { nodeToken, readFramed, writeFramed } from "#service";

/** Opens a connection to a sandbox's agent, through its node. The signal ends the connection too. */
export async function splice(options: {
  address: string;
  sandbox: Sandbox;
  secret: string;
  signal: AbortSignal;
}): Promise<Socket> {
  const { address, sandbox, secret, signal } = options;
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
    writeFramed(socket, SpliceRequestSchema, { token: nodeToken(secret, nodeId), sandboxId, epoch });
    const { failure } = await readFramed(socket, SpliceResponseSchema);
    if (failure) throw errorOf(failure);
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
