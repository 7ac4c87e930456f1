import { Duplex } from "node:stream";
import { connect } from "node:tls";
import fc from "fast-check";

export const clientHello = (servername?: string): Promise<Buffer> =>
  new Promise((resolve) =>
    connect({ servername, socket: new Duplex({ read() {}, write: resolve }) }).on("error", () => {}),
  );

/** One of the samples with a few bytes changed, added or cut. */
export function damaged(samples: Buffer[]) {
  const edit = fc.tuple(fc.nat(), fc.constantFrom(0, 1, 1, 1, 2, 9999), fc.uint8Array({ maxLength: 2 }));
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 3 })).map(([sample, edits]) =>
    edits.reduce((bytes, [where, cut, added]) => {
      const at = where % (bytes.length + 1);
      return Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
    }, sample),
  );
}
