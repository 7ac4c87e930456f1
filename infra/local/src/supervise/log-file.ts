import { appendFileSync, renameSync, statSync } from "node:fs";

/** Appends to `path`, and moves it to `path.1` at the first line end past `maxBytes`. It never throws. */
export function createLogFile(path: string, maxBytes = 8 * 1024 * 1024): (data: Buffer) => void {
  let size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  return (data) => {
    try {
      appendFileSync(path, data, { mode: 0o640 });
      size += data.length;
      if (size < (data.at(-1) === 0x0a ? maxBytes : 2 * maxBytes)) return;
      size = 0;
      renameSync(path, `${path}.1`);
    } catch {
      // A full disk costs log lines, not the service.
    }
  };
}
