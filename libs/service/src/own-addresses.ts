import { readFile } from "node:fs/promises";

/** This machine's IPv4 addresses. `os.networkInterfaces` leaves out a link with no carrier, whose address still answers. */
export async function ownAddresses(): Promise<string[]> {
  // The process's own view follows its main thread, which a node-manager moves into sandboxes' namespaces.
  const routes = await readFile("/proc/thread-self/net/fib_trie", "utf8");
  const local = routes.matchAll(/\|-- ([\d.]+)\n(?: +\/.*\n)*? +\/32 host LOCAL/g);
  return [...new Set(Array.from(local, ([, address = ""]) => address))];
}
