import type { AccountPublisher } from "#bus";
import { type Logger, repeat } from "#service";
import { revokedBusUsers, type State } from "#state";

const TICK_MS = 500;

/** Keeps NATS told of who may not connect, until `signal` aborts. */
export function keepAccounts(parts: {
  state: State;
  publisher: AccountPublisher;
  log: Logger;
  signal: AbortSignal;
}): Promise<void> {
  const { state, publisher, log, signal } = parts;
  const publish = async (): Promise<void> => publisher.publish(await revokedBusUsers(state.sql));
  // If this fails, the next round makes up for it.
  publisher.onReconnect(() => void publish().catch(() => {}));
  return repeat({ name: "publishing NATS's accounts", everyMs: TICK_MS, signal, log }, publish);
}
