// The shutdown guard is a root process that takes the home down in order when it gets SIGTERM.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { DownRequest } from "../ask-root.ts";
import { writeJson } from "../home/files.ts";
import type { Layout } from "../home/layout.ts";
import type { ProcessId } from "../home/process-id.ts";

/** A shell waits in far less memory than Node. It ends with the keeper, without which nothing can be suspended. */
const SCRIPT = `trap 'exec "$2" "$3" < "$4"' TERM
(trap '' TERM; exec setpriv --pdeathsig KILL tail --pid="$1" -f /dev/null) &
wait
`;

/** Writes the guard's files, and gives its command. */
export function prepareShutdownGuard(layout: Layout, parts: { node: string; keeper: ProcessId }): string[] {
  const [script, requestFile] = [join(layout.runDir, "shutdown-guard.sh"), join(layout.runDir, "shutdown.json")];
  const request: DownRequest = { action: "down", home: layout.home, suspend: true, atShutdown: true };
  writeFileSync(script, SCRIPT, { mode: 0o600 });
  writeJson(requestFile, request, { mode: 0o600 });
  return ["sh", script, String(parts.keeper.pid), parts.node, join(layout.mounted.bin, "as-root.mjs"), requestFile];
}
