import { existsSync, writeFileSync } from "node:fs";
import * as z from "zod";
import { createNamespace, type NetworkNamespace } from "./namespace.ts";

/** Every guest has this same link, so a snapshot runs anywhere unchanged. */
export const guestLink = {
  tap: "tap0",
  hostAddress: "10.213.0.1",
  hostMac: "06:00:0a:d5:00:01",
  guestAddress: "10.213.0.2",
  guestMac: "06:00:0a:d5:00:02",
  prefixLength: 30,
} as const;

/** Frames dropped since the namespace was made, or since the last reset. */
export interface DropCounts {
  vlan: number;
  /** A source address or MAC that is not the guest's. */
  forged: number;
  /** IPv6, broadcast, multicast, and protocols other than TCP, UDP and ICMP. */
  other: number;
}

const { tap, hostAddress, hostMac, guestAddress, guestMac, prefixLength } = guestLink;

// A packet that an earlier chain has marked belongs to a gateway. With no gateway, the guest is refused at once.
export const deadEndRules = `
table netdev link {
  counter drop_vlan {}
  counter drop_forged {}
  counter drop_other {}
  chain from_guest {
    type filter hook ingress device "${tap}" priority 0; policy drop;
    @ll,96,16 { 0x8100, 0x88a8, 0x9100 } counter name drop_vlan drop
    ether saddr != ${guestMac} counter name drop_forged drop
    arp saddr ether != ${guestMac} counter name drop_forged drop
    arp saddr ip != ${guestAddress} counter name drop_forged drop
    ip saddr != ${guestAddress} counter name drop_forged drop
    arp daddr ip ${hostAddress} accept
    ether daddr ${hostMac} ip daddr < 224.0.0.0 ip protocol { tcp, udp, icmp } accept
    counter name drop_other
  }
}
table ip dead_end {
  chain refuse {
    type filter hook prerouting priority 0; policy accept;
    iifname != "${tap}" accept
    meta mark != 0 accept
    ip daddr ${hostAddress} accept
    ip protocol tcp reject with tcp reset
    reject with icmp type admin-prohibited
  }
}`;

/** A namespace with `lo`, a tap that only `uid` and root may open, and no way out. */
export async function createDeadEnd(options: { uid: number; signal: AbortSignal }): Promise<NetworkNamespace> {
  const { uid, signal } = options;
  const links = `link set lo up
tuntap add ${tap} mode tap user ${uid} vnet_hdr
link set ${tap} address ${hostMac} up
address add ${hostAddress}/${prefixLength} dev ${tap}
neighbour add ${guestAddress} lladdr ${guestMac} dev ${tap} nud permanent
`;
  const namespace = createNamespace();
  try {
    namespace.enter(configureStack);
    await namespace.run("ip", ["-batch", "-"], { input: links, signal });
    await namespace.run("nft", ["-f", "-"], { input: deadEndRules, signal });
    return namespace;
  } catch (error) {
    namespace.close();
    throw error;
  }
}

/** A new namespace copies the machine's settings, and would hold back refusals beyond one a second. */
function configureStack(): void {
  const settings = { "ipv4/ip_forward": 0, "ipv4/icmp_ratemask": 0, "ipv6/conf/default/disable_ipv6": 1 };
  for (const [name, value] of Object.entries(settings)) {
    if (existsSync(`/proc/sys/net/${name}`)) writeFileSync(`/proc/sys/net/${name}`, String(value));
  }
}

const counterList = z.object({
  nftables: z.array(z.object({ counter: z.object({ name: z.string(), packets: z.number() }).optional() })),
});

/** With `reset`, the counts also start again from zero. */
export async function readDropCounts(
  namespace: NetworkNamespace,
  signal?: AbortSignal,
  verb: "list" | "reset" = "list",
): Promise<DropCounts> {
  const text = await namespace.run("nft", ["--json", verb, "counters", "table", "netdev", "link"], { signal });
  const { nftables } = counterList.parse(JSON.parse(text));
  const count = (name: string): number => nftables.find((item) => item.counter?.name === name)?.counter?.packets ?? 0;
  return { vlan: count("drop_vlan"), forged: count("drop_forged"), other: count("drop_other") };
}
