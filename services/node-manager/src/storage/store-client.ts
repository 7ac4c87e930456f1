import type { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { hasCode, messageOf, PaddockError } from "#errors";
import { createReplicas, hostOf, isLoopback } from "#links";
import { SnapshotStoreService } from "#proto/node/v1/store_pb";
import { currentTraceparent, fromConnectError, withAnySignal } from "#service";
import { serviceName } from "#trust";
import { type Grant, getPart, putPart } from "./part-requests.ts";
import type { StorageSettings } from "./settings.ts";

type Rpc = Client<typeof SnapshotStoreService>;

/** Each method but `rpc` repeats what may work later, and gives up within twice `patienceMs`. */
export interface StoreClient {
  readonly patienceMs: number;
  readonly rpc: Rpc;
  call<T>(signal: AbortSignal, send: (rpc: Rpc, options: { signal: AbortSignal }) => Promise<T>): Promise<T>;
  get(objectId: string, part: number, signal: AbortSignal): Promise<Buffer>;
  put(objectId: string, part: number, sealed: Buffer, signal: AbortSignal): Promise<void>;
  close(): void;
}

const MAX_RESPONSE_BYTES = 32 * 1024 * 1024;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

export function createStoreClient(options: {
  settings: StorageSettings;
  nodeId: string;
  nodeToken: string;
  root?: string;
}): StoreClient {
  const peer = options.root ? { root: options.root, name: serviceName("snapshot-store") } : undefined;
  const { url, agent, moveOn } = createReplicas({ urls: options.settings.PADDOCK_STORE_URL, peer });
  const storages = new Map<string, Agent>();
  const baseUrl = url.replace(/\/*$/, "/");
  const patienceMs = options.settings.PADDOCK_STORE_PATIENCE_SECONDS * 1000;
  const identify: Interceptor = (next) => (request) => {
    request.header.set("paddock-node", options.nodeId);
    request.header.set("authorization", `Bearer ${options.nodeToken}`);
    request.header.set("traceparent", currentTraceparent());
    return next(request);
  };
  const rpc = createClient(
    SnapshotStoreService,
    createConnectTransport({
      baseUrl,
      httpVersion: "1.1",
      nodeOptions: { agent },
      readMaxBytes: MAX_RESPONSE_BYTES,
      interceptors: [identify],
    }),
  );

  async function patiently<T>(signal: AbortSignal, attempt: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const giveUpAtMs = performance.now() + patienceMs;
    const deadline = { inMs: patienceMs, error: () => new PaddockError("store_unavailable", "no answer in time") };
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      try {
        return await withAnySignal({ signals: [signal], deadline }, attempt);
      } catch (thrown) {
        signal.throwIfAborted();
        const error = thrown instanceof PaddockError ? thrown : fromConnectError(thrown, "store_unavailable");
        if (!hasCode(error, "store_unavailable", "unavailable", "internal")) throw error;
        if (performance.now() + pauseMs > giveUpAtMs) {
          const message = `the snapshot store is not available (${messageOf(error)}); check that it runs, and try again`;
          throw new PaddockError("store_unavailable", message, { cause: error });
        }
        // An error with a code came from a replica, which may be alone in its trouble.
        if (error.code !== "store_unavailable") moveOn();
        await sleep(pauseMs, undefined, { signal });
      }
    }
  }

  /** Each attempt has a new grant, so none runs out in a slow transfer. */
  async function grant(objectId: string, part: number, write: boolean, signal: AbortSignal): Promise<Grant> {
    const granted = (await rpc.grant({ objectId, part, write }, { signal })).url;
    if (!URL.canParse(granted)) return { url: new URL(granted, baseUrl), agent };
    const url = new URL(granted);
    if (url.protocol !== "https:" && !isLoopback(hostOf(url))) {
      throw new PaddockError("permission_denied", "plain text may go only to loopback; give the store an https:// S3");
    }
    const storage = storages.get(url.origin) ?? createReplicas({ urls: url.origin }).agent;
    storages.set(url.origin, storage);
    return { url, agent: storage };
  }

  return {
    patienceMs,
    rpc,
    call: (outer, send) => patiently(outer, (signal) => send(rpc, { signal })),
    get: (objectId, part, outer) =>
      patiently(outer, async (signal) => getPart(await grant(objectId, part, false, signal), signal)),
    put: (objectId, part, sealed, outer) =>
      patiently(outer, async (signal) => putPart(await grant(objectId, part, true, signal), sealed, signal)),
    close() {
      for (const each of [agent, ...storages.values()]) each.destroy();
    },
  };
}
