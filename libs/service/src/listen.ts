import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { PaddockError } from "#errors";

/** Listens, and returns the port. */
export async function listen(server: Server, address: { host: string; port: number }): Promise<number> {
  try {
    await once(server.listen(address), "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    throw new PaddockError("port_in_use", `port ${address.port} is in use; stop what uses it, or choose another`);
  }
  return (server.address() as AddressInfo).port;
}
