import type { Exchange } from "./exchange.ts";
import { foldName, type Header } from "./headers.ts";

/** Of the headers that belong to one hop, a guest might count on the server to see these. */
const NOTABLE = new Set(["proxy-authorization", "upgrade"]);

/** For the record: the headers that the gateway removes from a request, and those that it narrows. It has no value. */
export function describeChanges(
  { headers, websocket }: Exchange,
  { stripped, narrowed }: { stripped: ReadonlySet<string>; narrowed: Header[] },
): string[] {
  const removed = namesOf(headers).filter(
    (name) => stripped.has(name) || (NOTABLE.has(name) && !(websocket && name === "upgrade")),
  );
  const notes = removed.length > 0 ? [`removed ${[...new Set(removed)].join(", ")}`] : [];
  if (narrowed.length === 0) return notes;
  const offers = [...new Set(namesOf(narrowed))].join(", ");
  return [...notes, `took the compressions that cannot be searched for a secret out of ${offers}`];
}

function namesOf(headers: Header[]): string[] {
  return headers.map(([name]) => foldName(name));
}
