import { PaddockError } from "#errors";
import { accountKey, type BusAccount, ISSUED_AT, userKey } from "./accounts.ts";

export interface BusUser {
  account: BusAccount;
  /** Letters, digits, `_` and `-`. Once a name is revoked, it is so for good. */
  name: string;
  publish: string[];
  /** Its own inbox is added. */
  subscribe: string[];
  /** Whether it may reply to the requests that it gets. Default: false. */
  answers?: boolean;
}

const NAME = /^[\w-]{1,200}$/;

/** Each user has an inbox of its own, so that none reads another's replies. */
function inboxOf(name: string): string {
  return `_INBOX.${name}`;
}

/** The text of the user's .creds file, which is the same each time. No server has to be told. */
export function issueBusUser(secret: string, { account, name, publish, subscribe, answers }: BusUser): string {
  if (!NAME.test(name)) throw new PaddockError("invalid_argument", "a bus user's name is letters, digits, _ and -");
  const key = userKey(secret, account, name);
  const nats = {
    ...{ type: "user", subs: -1, data: -1, payload: -1 },
    // An empty list would allow everything.
    pub: publish.length > 0 ? { allow: publish } : { deny: [">"] },
    sub: { allow: [`${inboxOf(name)}.>`, ...subscribe] },
    resp: answers ? { max: 1, ttl: 0 } : undefined,
  };
  const jwt = accountKey(secret, account).issue({ name, sub: key.publicKey, iat: ISSUED_AT, nats });
  const block = (title: string, text: string): string =>
    `-----BEGIN ${title}-----\n${text}\n------END ${title}------\n`;
  return `${block("NATS USER JWT", jwt)}\n${block("USER NKEY SEED", key.seed)}`;
}

/** The inbox prefix that a .creds file's user must ask for. */
export function inboxIn(creds: string): string {
  try {
    return inboxOf(JSON.parse(Buffer.from(creds.split(".")[1] ?? "", "base64url").toString()).name);
  } catch {
    throw new PaddockError("invalid_argument", "the credentials for NATS are not a .creds file");
  }
}
