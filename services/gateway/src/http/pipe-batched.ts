import type { Readable } from "node:stream";

type Corkable = NodeJS.WritableStream & { cork(): void; uncork(): void };

/**
 * Pipes a body, and writes all that one turn of the event loop brought at once. TLS gives 16 KiB at a time, and a
 * system call for each would take most of a download's time.
 */
export function pipeBatched(body: Readable, to: Corkable, options?: { end: boolean }): void {
  let corked = false;
  const uncork = (): void => {
    if (corked) to.uncork();
    corked = false;
  };
  body.once("end", uncork).on("data", () => {
    if (corked) return;
    corked = true;
    to.cork();
    setImmediate(uncork);
  });
  body.pipe(to, options);
}
