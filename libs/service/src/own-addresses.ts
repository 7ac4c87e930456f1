import { readFile } from "node:fs/promises";

/** This machine's IPv4 addresses. `os.networkInterfaces` leaves out a link with no carrier, whose address still answers. */
export async function ownAddresses(): Promise<string[]> {
  const routes = await readFile("/proc/net/fib_trie", "utf8");
  const local = routes.matchAll(/\|-- ([\d.]+)\n(?: +\/.*\n)*? +\/32 host LOCAL/g);
  return [...new Set(Array.from(local, ([, address = ""]) => address))];
}
