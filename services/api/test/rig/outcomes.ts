/** How many of the calls succeeded ("ok"), and how many failed with each code. */
export async function tally(calls: Promise<unknown>[]) {
  const counts = {};
  for (const result of await Promise.allSettled(calls)) {
    const code = result.status === "fulfilled" ? "ok" : (result.reason.code ?? String(result.reason));
    counts[code] = (counts[code] ?? 0) + 1;
  }
  return counts;
}

export function times<T>(count: number, make: (index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

export async function eventsOf(client, options = {}) {
  const events = [];
  for await (const event of client.events(options)) events.push(event);
  return events;
}

/** Opens a stream of events, and returns once it flows. `ended` gives the error that ends it. */
export async function follow(client, options = {}) {
  const stream = client.events({ ...options, follow: true });
  await stream.next();
  const ended = (async () => {
    for await (const _ of stream);
  })().catch((error) => error);
  return { ended };
}
