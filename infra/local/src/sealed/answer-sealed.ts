import { json } from "node:stream/consumers";
import { PaddockError, toPaddockError } from "#errors";
import { run, SYSTEM_FOLDERS } from "#host";
import type { Progress } from "../setup/index.ts";
import type { SealedReply } from "./ask-sealed.ts";

/** The whole life of a process that `askSealed` started. `work` releases what it takes, also after the signal. */
export async function answerSealed<Request, Answer>(
  work: (request: Request, progress: Progress, signal: AbortSignal) => Promise<Answer>,
): Promise<void> {
  const interrupted = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(name, () => interrupted.abort(new PaddockError("canceled", "interrupted")));
  }
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  process.env.PATH = SYSTEM_FOLDERS.join(":");
  // The fixtures check for themselves that there is no route.
  process.env.PADDOCK_SEALED = "1";
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  const progress: Progress = (text) => process.stderr.write(`${text.replace(/[^ -~]/g, "?")}\n`);

  let reply: SealedReply<Answer>;
  try {
    const request = (await json(process.stdin)) as Request;
    await run("ip", ["link", "set", "lo", "up"]);
    reply = { answer: await work(request, progress, interrupted.signal) };
  } catch (error) {
    const { code, message } = toPaddockError(interrupted.signal.reason ?? error);
    reply = { failure: { code, message } };
  }
  process.stdout.write(JSON.stringify(reply), () => process.exit(0));
}
