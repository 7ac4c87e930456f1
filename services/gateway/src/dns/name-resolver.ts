import { Resolver } from "node:dns/promises";
import type { Answer } from "dns-packet";
import { LIMITS } from "../limits.ts";
import { codeOf, overLimit, upstreamFault } from "../refusal.ts";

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
      entry.expires = Date.now() + 1000 * Math.min(MAX_TTL_SECONDS, ...records.map(({ ttl }) => ttl));
      return records.map(({ address }) => address);
    });
    const entry: Entry = { addresses, expires: Number.POSITIVE_INFINITY };
    addresses.catch(() => this.#cache.delete(name));
    this.#cache.set(name, entry);
    return addresses;
  }

  /** The types besides A that ordinary clients need. Others, such as AAAA and HTTPS, would only lead past the gateway. */
  async records(name: string, type: string): Promise<Answer[]> {
    if (type === "TXT") {
      return (await this.#ask(name, (resolver) => resolver.resolveTxt(name))).map((data) => ({ name, type, data }));
    }
    if (type === "SRV") {
      const records = await this.#ask(name, (resolver) => resolver.resolveSrv(name));
      return records.map((record) => ({ name, type, data: { ...record, target: record.name } }));
    }
    if (type === "MX") {
      const records = await this.#ask(name, (resolver) => resolver.resolveMx(name));
      return records.map(({ priority, exchange }) => ({ name, type, data: { preference: priority, exchange } }));
    }
    return [];
  }

  /** Never returns an empty list. */
  async #ask<T>(name: string, query: (resolver: Resolver) => Promise<T[]>): Promise<T[]> {
    if (this.#pending >= LIMITS.lookups) throw overLimit("lookups", LIMITS.lookups);
    this.#pending++;
    let code = "ENODATA";
    try {
      if (!this.#resolver) {
        const resolver = new Resolver({ timeout: 2000, tries: 2 });
        resolver.setServers(this.#servers);
        this.#resolver = resolver;
      }
      const records = await query(this.#resolver);
      if (records.length > 0) return records;
    } catch (error) {
      code = codeOf(error);
    } finally {
      this.#pending--;
    }
    if (code === "ENOTFOUND") throw upstreamFault("no-such-name", `${name} does not exist`);
    if (code === "ENODATA")
      throw upstreamFault("no-record", `${name} has no such record; sandboxes need an IPv4 address`);
    throw upstreamFault("resolver", `the resolver gave no answer for ${name} (${code})`);
  }
}
