import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import type { Flow } from "#policy/decision";
import type { Header } from "./headers.ts";

/** A connection that is served as HTTP, in the clear or inside intercepted TLS. */
export interface GuestConnection {
  socket: Socket;
  /** With the SNI as its name, under TLS. */
  flow: Flow;
  abort(): void;
  /** Set once something that came over it has a record of its own. */
  heard?: boolean;
  /** Called for each request that the policy allows. It may throw a `Refusal`. */
  onAllowed?(): void;
}

/** One request of the guest's and the way to answer it, alike for both versions of HTTP. */
export interface Exchange {
  connection: GuestConnection;
  version: 1 | 2;
  method: string;
  /** The path with its query, as it was sent. */
  target: string;
  /** The `:authority` of HTTP/2 is among them as one more Host. */
  headers: Header[];
  body: Readable | undefined;
  /** Known once the body has ended. */
  trailers(): Header[];
  websocket: boolean;
  /** Calls back if the guest goes away. */
  onGone(callback: () => void): void;
  /** Lets a guest go on that waits for "100 Continue". */
  proceed(): void;
  /** Settles when the whole reply is written, and rejects if it could not be. */
  respond(reply: Reply): Promise<void>;
  /** Ends it so that the guest cannot take a part of a reply for the whole. */
  abort(): void;
  /** In place of a reply: tells the guest that it may send the request again. Only HTTP/2 can. */
  refuseStream?(): void;
}

export interface Reply {
  status: number;
  /** HTTP/2 has none. pip, npm and apt print it, and not the body. */
  statusText?: string | undefined;
  headers: Header[];
  body?: Readable | undefined;
  /** Known once the body has ended. */
  trailers?(): Header[];
  /** After a 101: where the guest's bytes go. The server's are the body. */
  tunnel?: Writable;
}
