import ipaddr from "ipaddr.js";

export type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type Range = [base: Address, bits: number];

/** Reads four decimal parts, or IPv6. An IPv4-mapped address becomes IPv4. Octal and short forms are no addresses. */
export function parseAddress(text: string): Address | undefined {
  if (text.length > 45) return undefined;
  if (ipaddr.IPv4.isValidFourPartDecimal(text)) return ipaddr.IPv4.parse(text);
  return !text.includes("%") && ipaddr.IPv6.isValid(text) ? ipaddr.process(text) : undefined;
}

/** Reads "address/bits", or one address. The base keeps any host bits that it was given. */
export function parseRange(text: string): Range | undefined {
  const [, written = "", length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const base = parseAddress(written);
  if (!base) return undefined;
  const width = base.toByteArray().length * 8;
  const mappedBits = written.includes(":") ? 128 - width : 0;
  const bits = length === undefined ? width : Number(length) - mappedBits;
  return bits >= 0 && bits <= width ? [base, bits] : undefined;
}

/** The normal form, with the host bits cleared. */
export function formatRange([base, bits]: Range): string {
  const family = base.kind() === "ipv4" ? ipaddr.IPv4 : ipaddr.IPv6;
  return `${family.networkAddressFromCIDR(`${base}/${bits}`)}/${bits}`;
}

/** For text that was checked before. */
export function toRange(text: string): Range {
  const range = parseRange(text);
  if (!range) throw new RangeError(`"${text}" is not an address range`);
  return range;
}

export function inRange(address: Address, range: Range): boolean {
  return address.kind() === range[0].kind() && address.match(range);
}
