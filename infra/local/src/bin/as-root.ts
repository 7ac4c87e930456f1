// The part of `up`, `down`, `config`, `backup`, `restore` and `rotate-keys` that needs root. The CLI starts it, through sudo if need be, and it ends with them.
import { json } from "node:stream/consumers";
import { PaddockError, toPaddockError } from "#errors";
import { SYSTEM_FOLDERS } from "#host";
import type { RootReply, RootRequest } from "../ask-root.ts";
import { backUpHome, restoreHome } from "../backup/home.ts";
import { setAtBoot } from "../boot/install-boot.ts";
import { startHome } from "../root/start-home.ts";
import { stopHome } from "../root/stop-home.ts";
import { rotateHome } from "../rotation/home.ts";
import { answerSettings } from "../settings/kept-settings.ts";

const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(name, () => interrupted.abort(new PaddockError("canceled", "interrupted")));
}
process.stdout.on("error", () => {});
process.umask(0o022);
process.chdir("/");
process.env.PATH = SYSTEM_FOLDERS.join(":");

async function serve(request: RootRequest, signal: AbortSignal): Promise<unknown> {
  switch (request.action) {
    case "up":
      return startHome(request, signal);
    case "down":
      return stopHome(request, signal);
    case "at-boot":
      return setAtBoot(request);
    case "settings":
      return answerSettings(request);
    case "back-up":
      return backUpHome(request, signal);
    case "rotate-keys":
      return rotateHome(request, signal);
    case "restore":
      return restoreHome(request, signal);
  }
}

const reply: RootReply = {};
try {
  reply.result = await serve((await json(process.stdin)) as RootRequest, interrupted.signal);
} catch (error) {
  const { code, message } = toPaddockError(error);
  reply.failure = { code, message };
}
process.stdout.write(JSON.stringify(reply), () => process.exit(0));
