import { PaddockError } from "#errors";
import type { Run } from "../home/run-file.ts";

export type Env = Record<string, string>;

// What clients read, and what `up` decides by itself.
const NEVER =
  /^PADDOCK_(HOME|URL|API_KEY|API_PORT|DATABASE_URL|CLUSTER_SECRET|FIRST_KEY_SHA256|STORE_KEY|SECRETS_KEYS|NODE_TOKEN|JOIN_TOKEN|BUILDER_TOKEN|SUBSCRIBER_.*|NATS_(?!PORT$).*)(_FILE)?$/;

/** The variables of the operator's environment that are settings of some service. */
export function settingsIn(env: NodeJS.ProcessEnv): Env {
  return pick(env, (name) => /^(PADDOCK_|OTEL_|NODE_EXTRA_CA_CERTS$)/.test(name) && !NEVER.test(name));
}

/** Those that one service gets. Only the store has the keys of the object storage, and likewise for providers and the proxy. */
export function operatorSettings(env: Env, service: string): Env {
  return pick(
    settingsIn(env),
    (name) =>
      (service === "snapshot-store" || !name.startsWith("PADDOCK_S3_")) &&
      (service === "api" || !name.startsWith("PADDOCK_API_CERTIFICATE")) &&
      (service === "credential-manager" || !name.startsWith("PADDOCK_SECRETS_")) &&
      (["node-manager", "template-builder", "webhooks"].includes(service) || name !== "PADDOCK_UPSTREAM_PROXY"),
  );
}

/** Settings are not remembered, so an upgrade from another shell could lose the way to the store without a word. */
export function checkSettingsKept({ settings = [] }: Run, env: NodeJS.ProcessEnv): void {
  const missing = settings.filter((name) => env[name] === undefined);
  if (missing.length === 0) return;
  throw new PaddockError(
    "invalid_argument",
    `Paddock was started with ${missing.join(", ")}; set each again, or set it empty to drop it`,
  );
}

function pick(env: NodeJS.ProcessEnv, wanted: (name: string) => boolean): Env {
  return Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value && wanted(name) ? [[name, value]] : [])),
  );
}
