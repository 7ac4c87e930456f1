import { inRange, type Range, toRange } from "../decision/addresses.ts";
import { FIXED_RANGES } from "../decision/guardrails.ts";

/** Parses each text once, for code that holds every rule against every other. */
export function createRangeOverlap(): (a: string, b: string) => boolean {
  const parsed = new Map<string, Range>();
  function rangeOf(cidr: string): Range {
    const range = parsed.get(cidr) ?? toRange(cidr);
    parsed.set(cidr, range);
    return range;
  }
  return (a, b) => inRange(rangeOf(a)[0], rangeOf(b)) || inRange(rangeOf(b)[0], rangeOf(a));
}

export function isWithin(cidr: string, outers: readonly string[]): boolean {
  const [base, bits] = toRange(cidr);
  return outers.map(toRange).some((outer) => outer[1] <= bits && inRange(base, outer));
}

/** False for a range that no setting lets a sandbox reach. */
export function isReachable(cidr: string): boolean {
  return toRange(cidr)[0].kind() === "ipv4" && !isWithin(cidr, Object.values(FIXED_RANGES).flat());
}
