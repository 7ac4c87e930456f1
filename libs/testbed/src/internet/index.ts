export { GIT_PASSWORD, gitServer } from "./git-server.ts";
export { ADDRESSES, type Sighting } from "./hosts.ts";
export { PROXY_URL } from "./raw-servers.ts";
export { OTHER_RECORDS, serveResolver } from "./resolver.ts";
export type { Handler } from "./site.ts";
export { type Internet, startInternet } from "./start-internet.ts";
export { createWire } from "./wire.ts";
