import { existsSync } from "node:fs";
import { messageOf, PaddockError, toPaddockError } from "#errors";
import { createPaddock, homeEndpoint } from "#sdk";
import { askRoot } from "./ask-root.ts";
import { layoutOf } from "./home/layout.ts";
import { isUp, readRun } from "./home/run-file.ts";
import { checkHost } from "./host.ts";
import type { Progress } from "./setup/index.ts";

const SUSPENDS_AT_ONCE = 4;

export async function down({
  home,
  suspend,
  progress,
}: {
  home: string;
  suspend: boolean;
  progress: Progress;
}): Promise<void> {
  const layout = layoutOf(home);
  if (!existsSync(layout.runDir)) return progress(`Paddock is not running in ${home}.`);
  checkHost();
  if (suspend && isUp(readRun(layout))) await suspendAll(home, progress);
  else if (suspend) progress("Paddock has crashed, so its sandboxes cannot be suspended first.");
  await askRoot({ action: "down", home });
  progress(`Paddock is down. Its data stays in ${home}.`);
}

async function suspendAll(home: string, progress: Progress): Promise<void> {
  const endpoint = homeEndpoint(home);
  if (!endpoint) return;
  const client = createPaddock(endpoint);
  const awake = await client.list({ states: ["creating", "running", "paused"] }).catch((error) => {
    progress(`The sandboxes cannot be suspended first: ${messageOf(error)}`);
    return [];
  });
  if (awake.length > 0) progress(`Suspending ${awake.length} ${awake.length === 1 ? "sandbox" : "sandboxes"}`);
  const work = async (): Promise<void> => {
    for (let next = awake.pop(); next; next = awake.pop()) {
      const sandbox = client.sandbox(next.id);
      await sandbox.suspend().catch(async (cause) => {
        const { state } = await sandbox.info();
        if (state !== "running" && state !== "paused") return;
        const { code, message } = toPaddockError(cause);
        const advice = "Paddock is still up; `paddock down --no-suspend` ends the sandbox with it";
        throw new PaddockError(code, `could not suspend ${sandbox.id} (${message}). ${advice}`);
      });
    }
  };
  await Promise.all(Array.from({ length: SUSPENDS_AT_ONCE }, work));
}
