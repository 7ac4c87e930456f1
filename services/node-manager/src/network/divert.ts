import { closeSync } from "node:fs";
import { guestLink, type NetworkNamespace, openListener, watchReadable } from "#host";
import { METER_RULES } from "./traffic-meter.ts";

const { tap, hostAddress } = guestLink;
const LISTENERS = {
  tcp: { protocol: "tcp", address: "127.0.0.1", port: 15001 },
  dns: { protocol: "udp", address: hostAddress, port: 53 },
  udp: { protocol: "udp", address: hostAddress, port: 15001 },
} as const;

// TCP goes by TPROXY, which keeps the destination where Node can read it. Node cannot do so for a datagram, so UDP is
// redirected: conntrack gives each flow a source port of its own, and puts the right sender on replies. The map says
// where a port was bound for. Its entries end well before conntrack's, so a port that is used again starts afresh.
export const DIVERT_RULES = `
table ip gateway
delete table ip gateway
table ip gateway {
  map udp_flows { type inet_service : ipv4_addr . inet_service; size 1024; flags dynamic, timeout; timeout 10s; }
  chain untracked_in { type filter hook prerouting priority raw; meta l4proto != udp notrack; }
  chain untracked_out { type filter hook output priority raw; meta l4proto != udp notrack; }
  chain divert_tcp {
    type filter hook prerouting priority mangle;
    iifname "${tap}" meta l4proto tcp tproxy to ${LISTENERS.tcp.address}:${LISTENERS.tcp.port} meta mark set 1
  }
  chain divert_udp {
    type nat hook prerouting priority dstnat;
    limit rate over 500/second burst 1000 packets drop
    iifname "${tap}" udp dport 53 dnat to ${hostAddress}:${LISTENERS.dns.port}
    iifname "${tap}" meta l4proto udp dnat to ${hostAddress}:${LISTENERS.udp.port}
  }
  chain note_udp {
    type filter hook input priority 200;
    udp dport ${LISTENERS.udp.port} update @udp_flows { udp sport : ct original ip daddr . ct original proto-dst }
  }
}${METER_RULES}`;

const diverted = new WeakSet<NetworkNamespace>();

/** Sends all of the guest's TCP and UDP to the gateway's sockets, and counts it. With no socket, it is still refused. Safe to repeat. */
export async function divertTraffic(namespace: NetworkNamespace): Promise<void> {
  if (diverted.has(namespace)) return;
  await Promise.all([
    namespace.run("nft", ["-f", "-"], { input: DIVERT_RULES }),
    // Every address but the guest's is local. That is no way out: the namespace has no other link.
    namespace.run("ip", ["route", "replace", "local", "default", "dev", "lo", "table", "main"]),
  ]);
  diverted.add(namespace);
}

export async function readUdpFlows(
  namespace: NetworkNamespace,
): Promise<{ sourcePort: number; address: string; port: number }[]> {
  const text = await namespace.run("nft", ["--numeric", "list", "map", "ip", "gateway", "udp_flows"]);
  return [...text.matchAll(/(\d+)(?: (?:timeout|expires) \w+)* : ([\d.]+) \. (\d+)/g)].map(
    ([, sourcePort, address = "", port]) => ({
      sourcePort: Number(sourcePort),
      address,
      port: Number(port),
    }),
  );
}

export interface GuestListeners {
  descriptors: Record<keyof typeof LISTENERS, number>;
  /** Calls back once, when a packet waits. The packet stays for the gateway. */
  onFirstPacket(callback: () => void): void;
  /** Safe to repeat. */
  close(): void;
}

export function openListeners(namespace: NetworkNamespace): GuestListeners {
  const opened: number[] = [];
  const watches: (() => void)[] = [];
  const unwatch = (): void => {
    for (const stop of watches.splice(0)) stop();
  };
  const close = (): void => {
    unwatch();
    for (const fd of opened.splice(0)) closeSync(fd);
  };
  const open = (name: keyof typeof LISTENERS): number => {
    const fd = openListener(namespace, LISTENERS[name]);
    opened.push(fd);
    return fd;
  };
  const onFirstPacket = (callback: () => void): void => {
    const once = (): void => {
      if (watches.length === 0) return;
      unwatch();
      callback();
    };
    watches.push(...opened.map((fd) => watchReadable(fd, once)));
  };
  try {
    return { descriptors: { tcp: open("tcp"), dns: open("dns"), udp: open("udp") }, onFirstPacket, close };
  } catch (error) {
    close();
    throw error;
  }
}
