import { join, resolve } from "node:path";

const CACHE = resolve("node_modules/.cache/paddock");
/** The release that observability/compose.yaml runs. */
export const COLLECTOR_VERSION = "0.165.0";
export const COLLECTOR_DIR = join(CACHE, `collector-${COLLECTOR_VERSION}`);
export const COLLECTOR = join(COLLECTOR_DIR, "otelcol");
export const COMPOSE_DIR = join(CACHE, "compose");
export const COMPOSE = join(COMPOSE_DIR, "bin/docker-compose");
