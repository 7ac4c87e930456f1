import { isIPv6 } from "node:net";
import { run } from "#host";
import { FIXED_RANGES, PRIVATE_RANGES } from "#policy/decision";
import type { Worker } from "#proto/gateway/v1/link_pb";
import { parseResolver } from "./settings.ts";

/** The nodes of a home share the table, and each has two chains in it, named after its cgroup. */
export interface FencePlace {
  table: string;
  node: string;
}

interface Uids {
  first: number;
  last: number;
}

/** The rules are one transaction, so there is no moment without them. */
export async function raiseFence(place: FencePlace, uids: Uids, worker: Worker): Promise<void> {
  await nft(fenceRules(place, uids, worker));
}

/**
 * The guardrails again, in the kernel, for a gateway that no longer keeps them. Only sockets of the gateways' uids
 * are matched. It runs before NAT, where a container's resolver still has the address that it is known by.
 */
export function fenceRules({ table, node }: FencePlace, uids: Uids, worker: Worker): string[] {
  const { proxy } = worker;
  const resolvers = worker.resolvers.flatMap((text) => parseResolver(text) ?? []);
  const ranges = (list: readonly string[], verdict: string): string[] =>
    list.map((range) => `ip daddr ${range} ${verdict}`);
  const direct = [
    "meta nfproto ipv6 reject",
    "fib daddr type { local, broadcast, anycast, multicast } reject",
    ...ranges([...Object.values(FIXED_RANGES).flat(), ...worker.closedRanges], "reject"),
    ...ranges(worker.openRanges, "accept"),
    ...ranges(PRIVATE_RANGES, "reject"),
  ];
  const guards = [
    ...resolvers.map(
      ({ address, port }) =>
        `${isIPv6(address) ? "ip6" : "ip"} daddr ${address} meta l4proto { tcp, udp } th dport ${port} accept`,
    ),
    ...(proxy ? [`ip daddr ${proxy.address} tcp dport ${proxy.port} accept`, "reject"] : direct),
  ];
  return [
    ...emptyChains({ table, node }),
    `add rule inet ${table} uids-${node} meta skuid ${uids.first}-${uids.last} jump guards-${node}`,
    ...guards.map((rule) => `add rule inet ${table} guards-${node} ${rule}`),
  ];
}

/** The node's gateways must have ended. The last node takes the table with it. */
export async function removeFence({ table, node }: FencePlace): Promise<void> {
  if (!(await nft(["list tables inet"])).split("\n").includes(`table inet ${table}`)) return;
  await nft([
    ...emptyChains({ table, node }),
    `delete chain inet ${table} uids-${node}`,
    `delete chain inet ${table} guards-${node}`,
  ]);
  // Another node may be removing the table at this moment.
  const rest = await nft([`list table inet ${table}`]).catch(() => undefined);
  if (rest !== undefined && !rest.includes("chain "))
    await nft([`add table inet ${table}`, `delete table inet ${table}`]);
}

function emptyChains({ table, node }: FencePlace): string[] {
  return [
    `add table inet ${table}`,
    `add chain inet ${table} uids-${node} { type filter hook output priority mangle; policy accept; }`,
    `add chain inet ${table} guards-${node}`,
    `flush chain inet ${table} uids-${node}`,
    `flush chain inet ${table} guards-${node}`,
  ];
}

function nft(commands: string[]): Promise<string> {
  return run("nft", ["-f", "-"], { input: `${commands.join("\n")}\n` });
}
