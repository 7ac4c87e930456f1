import { connect, credsAuthenticator, type NatsConnection } from "@nats-io/transport-node";
import { z } from "zod";
import type { SettingsOf } from "#service";
import { inboxIn } from "./users/issue-user.ts";

export const busSettings = { PADDOCK_NATS_URL: z.url() };

export type BusAddress = SettingsOf<typeof busSettings>;

export const RETRY_MS = 250;

/** Waits for a server, and never gives up on it afterwards. */
export function openConnection(options: BusAddress & { creds: string }): Promise<NatsConnection> {
  return connect({
    servers: options.PADDOCK_NATS_URL,
    authenticator: credsAuthenticator(Buffer.from(options.creds)),
    inboxPrefix: inboxIn(options.creds),
    waitOnFirstConnect: true,
    maxReconnectAttempts: -1,
    // A server that has lost its data refuses nodes until the scheduler has told it of their account.
    ignoreAuthErrorAbort: true,
    reconnectTimeWait: RETRY_MS,
    pingInterval: 10_000,
    noAsyncTraces: true,
  });
}
