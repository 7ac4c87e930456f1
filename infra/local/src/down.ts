import { existsSync } from "node:fs";
import { hasCode, messageOf, PaddockError, toPaddockError } from "#errors";
import { createPaddock, homeEndpoint } from "#sdk";
import { askRoot } from "./ask-root.ts";
import { layoutOf } from "./home/layout.ts";
import { isUp, readRun } from "./home/run-file.ts";
import { checkHost } from "./host.ts";
import type { Progress } from "./setup/index.ts";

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
  const attempt = async (apiKey: string): Promise<void> => {
    const { nodes } = createPaddock({ url: endpoint.url, apiKey });
    const listed = await nodes.list().catch((error) => {
      if (!hasCode(error, "unavailable", "deadline_exceeded")) throw error;
      progress(`The sandboxes cannot be suspended first: ${messageOf(error)}`);
    });
    if (!listed) return;
    const count = listed.reduce((sum, node) => sum + node.sandboxCount, 0);
    if (count > 0) progress(`Suspending ${count} ${count === 1 ? "sandbox" : "sandboxes"}`);
    await nodes.suspendAll();
  };
  try {
    await attempt(endpoint.apiKey).catch((error) => {
      if (!hasCode(error, "unauthenticated")) throw error;
      if (process.env.PADDOCK_API_KEY) return attempt(process.env.PADDOCK_API_KEY);
      throw new PaddockError("unauthenticated", "the home's key is revoked; put an operator's in PADDOCK_API_KEY");
    });
  } catch (cause) {
    const { code, message } = toPaddockError(cause);
    throw new PaddockError(
      code,
      `${message}. Paddock is still up; \`paddock down --no-suspend\` ends its sandboxes with it`,
    );
  }
}
