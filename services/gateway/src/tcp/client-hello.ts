import { LIMITS } from "../limits.ts";

export type ClientHello = { state: "partial" } | { state: "malformed" } | { state: "whole"; serverName?: string };

export const HANDSHAKE_RECORD = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;

/** Reads the SNI, also from a hello that is split over records. Two names are malformed: a server might take either. */
export function readClientHello(bytes: Buffer): ClientHello {
  const fragments: Buffer[] = [];
  let held = 0;
  let needed = 4;
  for (let at = 0; held < needed; ) {
    if (at + 5 > bytes.length) return { state: "partial" };
    const length = bytes.readUInt16BE(at + 3);
    const end = at + 5 + length;
    if (bytes[at] !== HANDSHAKE_RECORD || length === 0 || end > LIMITS.clientHelloBytes) return { state: "malformed" };
    if (end > bytes.length) return { state: "partial" };
    fragments.push(bytes.subarray(at + 5, end));
    held += length;
    at = end;
    if (needed === 4 && held >= 4) needed += Buffer.concat(fragments).readUIntBE(1, 3);
  }
  try {
    return { state: "whole", serverName: findServerName(new Cursor(Buffer.concat(fragments))) };
  } catch {
    return { state: "malformed" };
  }
}

function findServerName(message: Cursor): string | undefined {
  if (message.number(1) !== CLIENT_HELLO) throw new RangeError();
  const hello = message.vector(3);
  hello.take(2 + 32); // version, random
  for (const width of [1, 2, 1]) hello.vector(width); // session, ciphers, compression
  const names: string[] = [];
  for (const extensions = hello.done ? hello : hello.vector(2); !extensions.done; ) {
    const type = extensions.number(2);
    const data = extensions.vector(2);
    if (type !== SERVER_NAME) continue;
    for (const list = data.vector(2); !list.done; ) {
      list.take(1); // name type
      names.push(list.take(list.number(2)).toString("latin1"));
    }
  }
  if (names.length > 1) throw new RangeError();
  return names[0];
}

/** Throws at any read past its end. */
class Cursor {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get done(): boolean {
    return this.#rest.length === 0;
  }

  take(count: number): Buffer {
    if (count > this.#rest.length) throw new RangeError();
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  number(width: number): number {
    return this.take(width).readUIntBE(0, width);
  }

  /** Bytes that follow their length. */
  vector(width: number): Cursor {
    return new Cursor(this.take(this.number(width)));
  }
}
