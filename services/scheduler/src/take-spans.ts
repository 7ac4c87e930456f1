import { type Bus, subjects } from "#bus";
import type { Sql } from "#event-log";
import { storeSpans } from "#state";

const MAX_BATCH_SPANS = 500;

/** Stores the spans of nodes, which reach no database. The subject, and not the message, says whose they are. */
export function takeSpans(sql: Sql, bus: Bus): void {
  bus.answer(subjects.spans(), async ({ sender: nodeId, message }) => {
    const spans = message.spans.slice(0, MAX_BATCH_SPANS).map((span) => ({ ...span, service: "node-manager", nodeId }));
    await storeSpans(sql, spans);
    return {};
  });
}
