import type { Socket } from "node:net";
import { LIMITS } from "../limits.ts";
import type { Pass } from "../pass.ts";
import { type Channel, sendHttp1 } from "./channel.ts";
import type { Dialer } from "./dialer.ts";
import { SharedSession } from "./shared-session.ts";

interface Dialled {
  channel: Channel;
  session?: SharedSession;
}

/** Keeps connections to servers alive between requests. A server is offered the guest's own version of HTTP. */
export class Pool {
  readonly #dialer: Dialer;
  /** Each idle socket, with the function that takes it out of here. */
  readonly #idle = new Map<Socket, { key: string; unpark(): void }>();
  /** Each HTTP/2 connection, with its key. */
  readonly #sessions = new Map<SharedSession, string>();
  /** Dials that are under way, which say whether they gave a connection that others can share. */
  readonly #dials = new Map<string, Promise<boolean>>();

  constructor(dialer: Dialer) {
    this.#dialer = dialer;
  }

  /** The channel is held until the pass ends. */
  async take(pass: Pass, { http2, fresh }: { http2: boolean; fresh: boolean }): Promise<Channel> {
    const { protocol, name, port } = pass.flow;
    // A connection that carried a secret serves only requests whose replies are masked for that secret.
    const secrets = pass.credentials.map((rule) => rule.secret);
    const key = [protocol, http2, name, port, pass.addresses.toSorted(), secrets].join(" ");
    // Requests wait for one dial at a time, as long as each dial gives room to more than its own.
    for (let worthWaiting = true; ; ) {
      pass.throwIfEnded();
      const reused = fresh ? undefined : this.#reuse(key, pass);
      if (reused) return reused;
      const dial = this.#dials.get(key);
      if (fresh || !dial || !worthWaiting) break;
      worthWaiting = await dial;
    }
    const dialling = this.#dial(key, pass, http2);
    if (http2 && !this.#dials.has(key)) {
      const shares = dialling.then(({ session }) => session?.settled ?? false).catch(() => false);
      this.#dials.set(
        key,
        shares.finally(() => this.#dials.delete(key)),
      );
    }
    return (await dialling).channel;
  }

  /** Closes what is idle, and lets no new request onto what is in use. */
  flush(): void {
    for (const socket of this.#idle.keys()) socket.destroy();
    for (const session of this.#sessions.keys()) session.retire();
  }

  #reuse(key: string, pass: Pass): Channel | undefined {
    for (const [session, itsKey] of this.#sessions) {
      if (itsKey === key && session.hasRoom) return session.use(pass, true);
    }
    for (const [socket, parked] of this.#idle) {
      if (parked.key !== key) continue;
      parked.unpark();
      if (socket.writable) return this.#useSocket(key, socket, pass, true);
    }
    return undefined;
  }

  async #dial(key: string, pass: Pass, http2: boolean): Promise<Dialled> {
    if (pass.flow.protocol === "tls") {
      const socket = forPass(pass, await this.#dialer.connectTls(pass, http2 ? ["h2", "http/1.1"] : ["http/1.1"]));
      if (socket.alpnProtocol === "h2") return this.#openSession(key, socket, pass);
      return { channel: this.#useSocket(key, socket, pass, false) };
    }
    const socket = forPass(pass, await this.#dialer.connect(pass));
    if (!http2) return { channel: this.#useSocket(key, socket, pass, false) };
    // In the clear there is no ALPN, and only the server's first answer shows whether it speaks HTTP/2.
    const dialled = this.#openSession(key, socket, pass);
    const speaks = await dialled.session.settled;
    if (!speaks) dialled.session.destroy();
    pass.throwIfEnded();
    return speaks ? dialled : this.#dial(key, pass, false);
  }

  #openSession(key: string, socket: Socket, pass: Pass): Required<Dialled> {
    const session: SharedSession = new SharedSession(socket, () => this.#sessions.delete(session));
    this.#sessions.set(session, key);
    return { session, channel: session.use(pass, false) };
  }

  #useSocket(key: string, socket: Socket, pass: Pass, reused: boolean): Channel {
    const park = (): void => this.#park(key, socket);
    const keep = pass.onEnd(park);
    const send: Channel["send"] = (request) => {
      keep();
      return sendHttp1(socket, request, pass, park).catch((error: unknown) => {
        socket.destroy();
        throw error;
      });
    };
    return { version: 1, reused, send };
  }

  #park(key: string, socket: Socket): void {
    if (socket.destroyed) return;
    // Bytes that answer no request would be taken for the next reply.
    const drop = (): void => void socket.destroy();
    const timer = setTimeout(drop, LIMITS.keepAliveMs);
    const unpark = (): void => {
      clearTimeout(timer);
      this.#idle.delete(socket);
      socket.off("data", drop).off("end", drop).off("close", unpark);
    };
    socket.on("data", drop).on("end", drop).on("close", unpark);
    this.#idle.set(socket, { key, unpark });
  }
}

/** Closes a new socket, and throws, if its pass ended during the dial. */
function forPass<S extends Socket>(pass: Pass, socket: S): S {
  if (pass.ended) socket.destroy();
  pass.throwIfEnded();
  return socket;
}
