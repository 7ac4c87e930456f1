import type { Resolver } from "node:dns/promises";

/** How each type besides A is asked for, and put into the form that `dns-packet` encodes. */
export const RELAYED_TYPES = {
  CNAME: (resolver, name) => resolver.resolveCname(name),
  NS: (resolver, name) => resolver.resolveNs(name),
  PTR: (resolver, name) => resolver.resolvePtr(name),
  // Node gives each byte as one character.
  TXT: async (resolver, name) =>
    (await resolver.resolveTxt(name)).map((texts) => texts.map((text) => Buffer.from(text, "latin1"))),
  SRV: async (resolver, name) => (await resolver.resolveSrv(name)).map((srv) => ({ ...srv, target: srv.name })),
  MX: async (resolver, name) => (await resolver.resolveMx(name)).map((mx) => ({ ...mx, preference: mx.priority })),
  CAA: async (resolver, name) =>
    (await resolver.resolveCaa(name)).flatMap(({ critical: flags, ...properties }) =>
      Object.entries(properties).flatMap(([tag, value]) => (tag === "type" ? [] : { flags, tag, value })),
    ),
  async SOA(resolver, name) {
    const { nsname: mname, hostmaster: rname, minttl: minimum, ...numbers } = await resolver.resolveSoa(name);
    return [{ mname, rname, minimum, ...numbers }];
  },
} satisfies Record<string, (resolver: Resolver, name: string) => Promise<unknown[]>>;

export type RelayedType = keyof typeof RELAYED_TYPES;

export function isRelayed(type: string): type is RelayedType {
  return Object.hasOwn(RELAYED_TYPES, type);
}

/** AAAA, SVCB and HTTPS. Clients ask for them with every lookup, and an answer would only lead past the gateway. */
export const EMPTY_TYPES: ReadonlySet<string> = new Set(["AAAA", "UNKNOWN_64", "UNKNOWN_65"]);
