/** Documentation addresses, and one private one. */
export const ADDRESSES = {
  /** The sealed network's own end of the link, and so the worker's address. */
  worker: "192.0.2.1",
  router: "192.0.2.2",
  /** Many names on one address, as at a CDN. Ports 80, 443 and 8443; HTTP/1.1 and HTTP/2. */
  web: "203.0.113.10",
  /** The same site with no HTTP/2. */
  http1: "203.0.113.11",
  /** Port 443, HTTP/2 only. */
  grpc: "203.0.113.12",
  /** The same site under a root that nobody trusts. */
  untrusted: "203.0.113.13",
  /** TCP and UDP echo on ports 7 and 9, and on TCP port 25 a greeting first. */
  raw: "203.0.113.20",
  resolver: "203.0.113.53",
  /** The same site, echo and resolver once more, for a test that must not reach them. */
  decoy: "203.0.113.66",
  /** Port 3128. */
  proxy: "203.0.113.80",
  /** The same site in a private range. */
  private: "10.99.0.10",
} as const;

/** The first three bytes of the addresses of a test cluster's hosts. */
export const CLUSTER_NETWORK = "10.77.0";

/** Every other name under `.test` is at `ADDRESSES.web`. */
export const NAMES: Readonly<Record<string, string[]>> = {
  "http1.test": [ADDRESSES.http1],
  "grpc.test": [ADDRESSES.grpc],
  "untrusted.test": [ADDRESSES.untrusted],
  "raw.test": [ADDRESSES.raw],
  "elsewhere.test": [ADDRESSES.decoy],
  "private.test": [ADDRESSES.private],
  "worker.test": [ADDRESSES.worker],
  "missing.test": [],
};

/** Something that arrived at a fixture server. */
export interface Sighting {
  kind: "dns" | "connection" | "datagram" | "request" | "proxy";
  /** The server's address. */
  address: string;
  /** The name that was looked up, the request's Host, or what the proxy was asked for. */
  host?: string;
  method?: string;
  url?: string;
  httpVersion?: string;
  headers?: Record<string, string | string[] | undefined>;
}
