import { type ClientHttp2Session, connect } from "node:http2";
import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import { LIMITS } from "../limits.ts";
import type { Pass } from "../pass.ts";
import { type Channel, sendHttp1, sendHttp2 } from "./channel.ts";
import type { Dialer } from "./dialer.ts";

/** Below the 5 s after which many servers close an idle HTTP/1.1 connection. */
const IDLE_MS = 4000;

interface Shared {
  session: ClientHttp2Session;
  users: number;
  idle?: NodeJS.Timeout;
}

/** Keeps connections to servers alive between requests. A guest that speaks HTTP/1.1 gets HTTP/1.1 to the server too. */
export class Pool {
  readonly #dialer: Dialer;
  /** Each idle socket, with the function that takes it out of here. */
  readonly #idle = new Map<Socket, { key: string; unpark(): void }>();
  readonly #sessions = new Map<string, Shared>();
  readonly #firstDials = new Map<string, Promise<unknown>>();

  constructor(dialer: Dialer) {
    this.#dialer = dialer;
  }

  /** The channel is held until the pass ends. */
  async take(pass: Pass, { http2, fresh }: { http2: boolean; fresh: boolean }): Promise<Channel> {
    const { protocol, name, port } = pass.flow;
    const multiplexed = http2 && protocol === "tls";
    // A connection that carried a secret serves only requests whose replies are masked for that secret.
    const secrets = pass.credentials.map((rule) => rule.secret);
    const key = [protocol, multiplexed, name, port, pass.addresses.toSorted(), secrets].join(" ");
    // The first dial shows whether one connection will do for all.
    if (this.#firstDials.has(key)) await this.#firstDials.get(key);
    pass.throwIfEnded();

    const shared = fresh ? undefined : this.#sessions.get(key);
    if (shared && !shared.session.closed && !shared.session.destroyed) return this.#useSession(key, shared, pass, true);
    for (const [socket, parked] of fresh ? [] : this.#idle) {
      if (parked.key !== key) continue;
      parked.unpark();
      if (socket.writable) return this.#useSocket(key, socket, pass, true);
    }
    const dialling = this.#dial(key, pass, multiplexed);
    if (multiplexed && !this.#firstDials.has(key))
      this.#firstDials.set(
        key,
        dialling.catch(() => {}).finally(() => this.#firstDials.delete(key)),
      );
    return dialling;
  }

  /** Closes what is idle, and lets no new request onto what is in use. */
  flush(): void {
    for (const socket of this.#idle.keys()) socket.destroy();
    for (const { session, users } of this.#sessions.values()) if (users === 0) session.destroy();
    this.#sessions.clear();
  }

  async #dial(key: string, pass: Pass, multiplexed: boolean): Promise<Channel> {
    const protocols = multiplexed ? ["h2", "http/1.1"] : ["http/1.1"];
    const socket = await (pass.flow.protocol === "tls"
      ? this.#dialer.connectTls(pass, protocols)
      : this.#dialer.connect(pass));
    if (pass.ended) socket.destroy();
    pass.throwIfEnded();
    if (!(socket instanceof TLSSocket) || socket.alpnProtocol !== "h2")
      return this.#useSocket(key, socket, pass, false);

    const settings = { enablePush: false, initialWindowSize: LIMITS.windowBytes };
    const session = connect("https://unused.invalid", {
      createConnection: () => socket,
      settings,
      maxSessionMemory: 32,
    }).on("error", () => {});
    session.once("connect", () => session.destroyed || session.setLocalWindowSize(8 * LIMITS.windowBytes));
    const shared = { session, users: 0 };
    this.#sessions.set(key, shared);
    session.once("close", () => this.#sessions.get(key) === shared && this.#sessions.delete(key));
    return this.#useSession(key, shared, pass, false);
  }

  #useSession(key: string, shared: Shared, pass: Pass, reused: boolean): Channel {
    shared.users++;
    clearTimeout(shared.idle);
    pass.onEnd(() => {
      if (--shared.users === 0)
        shared.idle = setTimeout(() => shared.session.destroy(), this.#sessions.get(key) === shared ? IDLE_MS : 0);
    });
    return { reused, send: (request) => sendHttp2(shared.session, request, pass.signal) };
  }

  #useSocket(key: string, socket: Socket, pass: Pass, reused: boolean): Channel {
    const park = (): void => this.#park(key, socket);
    const keep = pass.onEnd(park);
    const send: Channel["send"] = (request) => {
      keep();
      return sendHttp1(socket.once("free", park), request, pass).catch((error: unknown) => {
        socket.destroy();
        throw error;
      });
    };
    return { reused, send };
  }

  #park(key: string, socket: Socket): void {
    if (socket.destroyed) return;
    // Bytes that answer no request would be taken for the next reply.
    const drop = (): void => void socket.destroy();
    const timer = setTimeout(drop, IDLE_MS);
    const unpark = (): void => {
      clearTimeout(timer);
      this.#idle.delete(socket);
      socket.off("data", drop).off("end", drop).off("close", unpark);
    };
    socket.on("data", drop).on("end", drop).on("close", unpark);
    this.#idle.set(socket, { key, unpark });
  }
}
