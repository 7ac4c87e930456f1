import { setMaxListeners } from "node:events";
import type { Endpoint } from "#proto/api/v1/webhook_pb";
import { type DeliveryParts, deliver } from "./deliver.ts";

/** One delivery for each webhook. They share no queue and no connection, so none waits for another. */
export interface Deliveries {
  /** Starts and ends deliveries, to match the webhooks that api has now. Calls must not overlap. */
  refresh(): Promise<void>;
  stop(): Promise<void>;
}

const LIST_TIMEOUT_MS = 30_000;

export function createDeliveries(parts: DeliveryParts, signal: AbortSignal): Deliveries {
  const running = new Map<string, { revision: number; end: AbortController; done: Promise<void> }>();

  async function listEndpoints(): Promise<Map<string, Endpoint>> {
    const all = new Map<string, Endpoint>();
    for (let afterId = ""; ; ) {
      const options = { signal, timeoutMs: LIST_TIMEOUT_MS };
      const { endpoints } = await parts.paddock.rpc.webhookDelivery.listEndpoints({ afterId }, options);
      if (endpoints.length === 0) return all;
      for (const endpoint of endpoints) {
        afterId = endpoint.webhook?.id ?? "";
        all.set(afterId, endpoint);
      }
    }
  }

  return {
    async refresh() {
      const endpoints = await listEndpoints();
      for (const [id, { revision, end }] of running) {
        if (endpoints.get(id)?.revision === revision) continue;
        end.abort();
        running.delete(id);
      }
      for (const [id, endpoint] of endpoints) {
        if (running.has(id) || signal.aborted) continue;
        const end = new AbortController();
        setMaxListeners(0, end.signal);
        const done = deliver(parts, endpoint, end.signal).catch((err: unknown) =>
          parts.log.error({ err, webhookId: id }, "a webhook's delivery has ended; resume it"),
        );
        running.set(id, { revision: endpoint.revision, end, done });
      }
    },
    async stop() {
      for (const { end } of running.values()) end.abort();
      await Promise.all([...running.values()].map(({ done }) => done));
    },
  };
}
