import { subjects } from "../subjects.ts";
import { type BusKey, deriveKey } from "./keys.ts";

/**
 * NATS does not check where a request asks its reply to go, so a user in JetStream's own account could have the server
 * write into any stream. Nodes and subscribers are therefore in accounts of their own, which import what they need.
 */
export type OuterAccount = "nodes" | "subscribers";
export type BusAccount = "system" | "services" | OuterAccount;

export const OUTER_ACCOUNTS: OuterAccount[] = ["nodes", "subscribers"];
/** Every user is issued at this second, and every revocation covers it. */
export const ISSUED_AT = 1;

interface Shared {
  subject: string;
  /** A `service` takes requests from the outer account, and a `stream` sends it what is published. */
  type: "service" | "stream";
  response_type?: "Stream";
}

const service = ({ name }: { name: string }): Shared => ({ subject: name, type: "service" });
const JETSTREAM: Shared[] = [
  { subject: "$JS.API.>", type: "service", response_type: "Stream" },
  { subject: "$JS.ACK.>", type: "service" },
];
const IMPORTS: Record<OuterAccount, Shared[]> = {
  nodes: [
    ...JETSTREAM,
    ...[subjects.reports(), subjects.heartbeat(), subjects.environment(), subjects.spool(), subjects.spans()].map(
      service,
    ),
  ],
  subscribers: [...JETSTREAM, service(subjects.dropped)],
};

const UNLIMITED = { subs: -1, data: -1, payload: -1, imports: -1, exports: -1, wildcards: true, conn: -1, leaf: 0 };
const JETSTREAM_LIMITS = { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };

export function accountKey(secret: string, account: BusAccount): BusKey {
  return deriveKey(secret, "account", account);
}

export function userKey(secret: string, account: BusAccount, name: string): BusKey {
  return deriveKey(secret, "user", `${account}/${name}`);
}

/**
 * What a server's configuration says about who may connect. It holds no secret, and leaves out the outer accounts, so
 * that a server which has lost its data admits none of their users until it has been told who is revoked.
 */
export function busTrust(secret: string): object {
  const operator = deriveKey(secret, "operator", "paddock");
  const system = accountKey(secret, "system").publicKey;
  const nats = { type: "operator", system_account: system };
  return {
    operator: operator.issue({ name: "paddock", sub: operator.publicKey, iat: ISSUED_AT, nats }),
    system_account: system,
    resolver_preload: {
      [system]: issueAccount(secret, "system", {}),
      [accountKey(secret, "services").publicKey]: servicesAccount(secret),
    },
  };
}

export function servicesAccount(secret: string): string {
  const exports = [...new Set(Object.values(IMPORTS).flat())];
  // Of two versions of an account a server keeps the later, and a release only ever adds exports.
  return issueAccount(secret, "services", { exports, limits: { ...UNLIMITED, ...JETSTREAM_LIMITS } }, exports.length);
}

export function outerAccount(secret: string, name: OuterAccount, revoked: string[]): string {
  const account = accountKey(secret, "services").publicKey;
  const imports = IMPORTS[name].map(({ subject, type }) => ({ subject, type, account }));
  const keys = revoked.map((user) => userKey(secret, name, user).publicKey).sort();
  const revocations = Object.fromEntries(keys.map((key) => [key, ISSUED_AT]));
  return issueAccount(secret, name, { imports, revocations }, imports.length + revoked.length);
}

function issueAccount(secret: string, name: BusAccount, claims: object, revision = 0): string {
  return deriveKey(secret, "operator", "paddock").issue({
    name,
    sub: accountKey(secret, name).publicKey,
    iat: ISSUED_AT + revision,
    nats: { type: "account", limits: UNLIMITED, ...claims },
  });
}
