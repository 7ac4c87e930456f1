import { PaddockError } from "#errors";
import { type SchemaOwner, urlOfOwner } from "#servers";
import { keyedHash, SUBSCRIBERS, type SubscriberName, subscriberToken } from "#service";
import type { HomeFile } from "./open-home.ts";
import type { Env } from "./operator-settings.ts";

export interface SubscribersPlan {
  programs: { name: SubscriberName; settings: Env }[];
  schemas: SchemaOwner[];
  /** api's settings. */
  urls: Env;
}

/** Each subscriber gets a token that opens the stream of events, and a schema of its own. */
export function planSubscribers(input: {
  env: Env;
  keys: HomeFile;
  apiPort: number;
  databaseUrl: string;
  nextPort(): number;
}): SubscribersPlan {
  const { env, keys, apiPort, databaseUrl, nextPort } = input;
  const ownerOf = (name: SubscriberName): SchemaOwner => schemaOwnerOf(keys, name);
  const urls: Env = {};
  const programs = chosenIn(env).map((name) => {
    const port = String(nextPort());
    urls[`PADDOCK_${name.toUpperCase()}_URL`] = `http://127.0.0.1:${port}`;
    const settings = {
      PADDOCK_URL: `http://127.0.0.1:${apiPort}`,
      PADDOCK_SUBSCRIBER_TOKEN: subscriberToken(keys.clusterSecret, name),
      PADDOCK_SUBSCRIBER_DATABASE_URL: urlOfOwner(databaseUrl, ownerOf(name)),
      PADDOCK_SUBSCRIBER_PORT: port,
    };
    return { name, settings };
  });
  return { programs, urls, schemas: SUBSCRIBERS.map(ownerOf) };
}

export function schemaOwnerOf(keys: { databasePassword: string }, name: SubscriberName): SchemaOwner {
  return { role: `paddock_${name}`, password: keyedHash(keys.databasePassword, "schema", name).toString("hex") };
}

function chosenIn({ PADDOCK_SUBSCRIBERS: list }: Env): SubscriberName[] {
  if (!list) return [...SUBSCRIBERS];
  const names = list === "none" ? [] : list.split(",");
  const chosen = SUBSCRIBERS.filter((name) => names.includes(name));
  if (chosen.length === names.length) return chosen;
  throw new PaddockError("invalid_argument", `PADDOCK_SUBSCRIBERS must be "none", or some of "${SUBSCRIBERS}"`);
}
