import ipaddr from "ipaddr.js";
import type { parseRange } from "#policy/decision";

export type Range = NonNullable<ReturnType<typeof parseRange>>;

/** The addresses of `range` that are in no hole, as the fewest ranges. */
export function* subtractRanges(range: Range, holes: Range[]): Generator<Range> {
  const [base, bits] = range;
  const touching = holes.filter(([at, width]) => at.kind() === base.kind() && base.match(at, Math.min(bits, width)));
  if (touching.length === 0) return yield range;
  if (touching.some(([, width]) => width <= bits)) return;
  for (const bit of [0, 1]) {
    const bytes = base.toByteArray();
    const mask = 0x80 >> (bits % 8);
    bytes[bits >> 3] = ((bytes[bits >> 3] ?? 0) & ~mask) | (bit * mask);
    yield* subtractRanges([ipaddr.fromByteArray(bytes), bits + 1], touching);
  }
}
