import { Resolver } from "node:dns/promises";
import type { Answer } from "dns-packet";
import { LIMITS } from "../limits.ts";
import { codeOf, overLimit, upstreamFault } from "../refusal.ts";
import { RELAYED_TYPES, type RelayedType } from "./record-types.ts";

const MAX_CACHED = 1024;
const MAX_TTL_SECONDS = 60;

interface Entry {
  addresses: Promise<string[]>;
  expires: number;
}

/** Asks the operator's resolver, and only for names that the caller found allowed. The guest's packets never go on. */
export class NameResolver {
  readonly #cache = new Map<string, Entry>();
  #servers: string[] = [];
  #resolver: Resolver | undefined;
  #pending = 0;

  use(servers: string[]): void {
    if (`${servers}` === `${this.#servers}`) return;
    this.#servers = servers;
    this.#resolver = undefined;
    this.#cache.clear();
  }

  addresses(name: string): Promise<string[]> {
    const cached = this.#cache.get(name);
    if (cached && cached.expires > Date.now()) return cached.addresses;
    if (this.#cache.size >= MAX_CACHED) this.#cache.clear();
    const addresses = this.#ask(name, (resolver) => resolver.resolve4(name, { ttl: true })).then((records) => {
      if (records.length === 0) throw upstreamFault("no-record", `${name} has no IPv4 address, which sandboxes need`);
      entry.expires = Date.now() + 1000 * Math.min(MAX_TTL_SECONDS, ...records.map(({ ttl }) => ttl));
      return records.map(({ address }) => address);
    });
    const entry: Entry = { addresses, expires: Number.POSITIVE_INFINITY };
    addresses.catch(() => this.#cache.delete(name));
    this.#cache.set(name, entry);
    return addresses;
  }

  /** Empty if the name has no record of that type. */
  async records(name: string, type: RelayedType): Promise<Answer[]> {
    const found = await this.#ask(name, (resolver): Promise<unknown[]> => RELAYED_TYPES[type](resolver, name));
    return found.map((data) => ({ name, type, data }) as Answer);
  }

  async #ask<T>(name: string, query: (resolver: Resolver) => Promise<T[]>): Promise<T[]> {
    if (this.#pending >= LIMITS.lookups) throw overLimit("lookups", LIMITS.lookups);
    this.#pending++;
    try {
      if (!this.#resolver) {
        const resolver = new Resolver({ timeout: 2000, tries: 2 });
        resolver.setServers(this.#servers);
        this.#resolver = resolver;
      }
      return await query(this.#resolver);
    } catch (error) {
      const code = codeOf(error);
      if (code === "ENODATA") return [];
      if (code === "ENOTFOUND") throw upstreamFault("no-such-name", `${name} does not exist`);
      throw upstreamFault("resolver", `the resolver gave no answer for ${name} (${code})`);
    } finally {
      this.#pending--;
    }
  }
}
