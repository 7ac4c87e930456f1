import { PaddockError } from "#errors";
import { type BusAddress, openConnection } from "../connection.ts";
import { OUTER_ACCOUNTS, type OuterAccount, outerAccount, servicesAccount } from "./accounts.ts";
import { issueBusUser } from "./issue-user.ts";

export interface AccountPublisher {
  /** Tells every server which users are revoked, unless they know. A server closes those users' connections. */
  publish(revoked: Record<OuterAccount, string[]>): Promise<void>;
  onReconnect(listener: () => void): void;
  close(): Promise<void>;
}

const UPDATE = "$SYS.REQ.CLAIMS.UPDATE";
const TIMEOUT_MS = 5000;
/** Servers also copy accounts from each other, but all that have one may lose it without this connection breaking. */
const REPEAT_MS = 30_000;

export async function connectAccountPublisher(address: BusAddress, secret: string): Promise<AccountPublisher> {
  const creds = issueBusUser(secret, { account: "system", name: "scheduler", publish: [UPDATE], subscribe: [] });
  const connection = await openConnection({ ...address, creds });
  const listeners = new Set<() => void>();
  let made = { names: "", accounts: [] as string[] };
  let sent: { names?: string; atMs: number } = { atMs: 0 };
  void (async () => {
    for await (const { type } of connection.status()) {
      if (type !== "reconnect") continue;
      sent = { atMs: 0 };
      for (const listener of listeners) listener();
    }
  })();

  return {
    async publish(revoked) {
      const names = JSON.stringify(revoked);
      if (names === sent.names && performance.now() - sent.atMs < REPEAT_MS) return;
      if (names !== made.names) {
        const outer = OUTER_ACCOUNTS.map((account) => outerAccount(secret, account, revoked[account]));
        made = { names, accounts: [servicesAccount(secret), ...outer] };
      }
      const before = sent;
      for (const account of made.accounts) {
        const reply = await connection.request(UPDATE, account, { timeout: TIMEOUT_MS });
        const { error } = reply.json<{ error?: { description: string } }>();
        if (error) throw new PaddockError("unavailable", `NATS refused an account: ${error.description}`);
      }
      if (sent === before) sent = { names, atMs: performance.now() };
    },
    onReconnect: (listener) => void listeners.add(listener),
    close: () => connection.close(),
  };
}
