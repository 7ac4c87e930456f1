export { hostOf, isLoopback, urlsIn } from "./addresses.ts";
export { createReplicas, type Replicas } from "./replicas.ts";
export { certificatesIn, type Peer, trustedRoots, trustRoot, verifying } from "./roots.ts";
