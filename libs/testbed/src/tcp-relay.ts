import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export interface TcpRelay {
  /** The URL that it was started with, through the relay. */
  url: string;
  /** New connections go to the port of this URL, as when a name gets another address. */
  pointAt(url: string): void;
  /** The connections that are open pass nothing more and never close, as when a machine vanishes. */
  silence(): void;
  stop(): Promise<void>;
}

/** Listens on `host`, and relays to the port of `url` on loopback. */
export async function startTcpRelay(url: string, host = "127.0.0.1"): Promise<TcpRelay> {
  const sockets: Socket[] = [];
  const silenced = new Set<Socket>();
  let port = Number(new URL(url).port);
  function pass(from: Socket, to: Socket): void {
    sockets.push(from);
    from.on("data", (data) => silenced.has(from) || to.write(data));
    from.on("end", () => silenced.has(from) || to.end());
    from.on("error", () => silenced.has(from) || to.destroy());
  }
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", allowHalfOpen: true, noDelay: true });
    pass(near, far);
    pass(far, near);
  });
  await once(server.listen(0, host), "listening");
  return {
    url: Object.assign(new URL(url), { host: `${host}:${(server.address() as AddressInfo).port}` }).href,
    pointAt(next) {
      port = Number(new URL(next).port);
    },
    silence() {
      for (const socket of sockets) silenced.add(socket);
    },
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(server.close(), "close");
    },
  };
}
