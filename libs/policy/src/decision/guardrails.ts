import { inRange, parseAddress, toRange } from "./addresses.ts";
import { type Denial, deny } from "./flow.ts";

/** The ranges that nobody can open, by the name that a denial gives. The first match names it. */
export const FIXED_RANGES: Readonly<Record<string, readonly string[]>> = {
  metadata: ["169.254.169.254/32", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"],
  "link-local": ["169.254.0.0/16"],
  loopback: ["127.0.0.0/8", "0.0.0.0/8"],
  multicast: ["224.0.0.0/4"],
  reserved: ["240.0.0.0/4"],
  "sandbox-link": ["10.213.0.0/30"],
};

/** Closed unless the operator opens them. The documentation ranges are not here: they count as public. */
export const PRIVATE_RANGES: readonly string[] = [
  "10.0.0.0/8",
  "172.16.0.0/12",
  "192.168.0.0/16",
  "100.64.0.0/10",
  "198.18.0.0/15",
  "192.0.0.0/24",
];

export interface GuardrailOptions {
  /** Private ranges that a policy may allow. Default: none. */
  openRanges?: readonly string[];
  /** The worker's own addresses, and what the operator closed. These beat `openRanges`. Default: none. */
  closedRanges?: readonly string[];
}

/** Returns the denial for an address that no policy may reach. */
export type Guardrails = (address: string) => Denial | undefined;

export function createGuardrails({ openRanges = [], closedRanges = [] }: GuardrailOptions = {}): Guardrails {
  const closed = Object.entries({ ...FIXED_RANGES, worker: closedRanges }).flatMap(([name, ranges]) =>
    ranges.map((text) => ({ name, range: toRange(text) })),
  );
  const open = openRanges.map(toRange);
  const shut = PRIVATE_RANGES.map(toRange);

  return (text) => {
    const address = parseAddress(text);
    if (address?.kind() !== "ipv4") return deny("guardrail:ipv4-only", "sandboxes reach IPv4 addresses only");
    const name = closed.find(({ range }) => inRange(address, range))?.name;
    if (name) return deny(`guardrail:${name}`, `${address} is a ${name} address, which no policy can allow`);
    if (shut.some((range) => inRange(address, range)) && !open.some((range) => inRange(address, range))) {
      return deny(
        "guardrail:private",
        `${address} is a private address; an operator can open it in PADDOCK_OPEN_RANGES`,
      );
    }
    return undefined;
  };
}
