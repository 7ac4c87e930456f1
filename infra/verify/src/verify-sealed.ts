// The part of `verify` that runs as root in an empty network namespace: the decoys, and an installation of its own.
import { mkdtemp } from "node:fs/promises";
import { json } from "node:stream/consumers";
import { PaddockError, toPaddockError } from "#errors";
import { run } from "#host";
import { homeEndpoint } from "#sdk";
import { startInternet } from "#testbed/internet";
import { askRoot } from "../../local/src/ask-root.ts";
import { removeHome } from "../../local/src/home/remove-home.ts";
import type { Report } from "./report.ts";
import type { VerifyReply, VerifyRequest } from "./request.ts";
import { runChecks } from "./run-checks.ts";

const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(name, () => interrupted.abort(new PaddockError("canceled", "interrupted")));
}
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
process.env.PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
// The fixtures check for themselves that there is no route.
process.env.PADDOCK_SEALED = "1";

function progress(text: string): void {
  process.stderr.write(`${text.replace(/[^ -~]/g, "?")}\n`);
}

async function main(request: VerifyRequest, signal: AbortSignal): Promise<Report> {
  await run("ip", ["link", "set", "lo", "up"]);
  const internet = await startInternet();
  const home = await mkdtemp(`${process.env.TMPDIR ?? "/var/tmp"}/paddock-verify-`);
  try {
    progress("Starting an installation in a sealed network");
    // One of the seeded mistakes needs the last.
    const env = { ...request.env, ...internet.env, PADDOCK_E2B_INTERNET: "open" };
    await askRoot({ action: "up", home, assets: request.assets, env }, signal);
    const endpoint = homeEndpoint(home);
    if (!endpoint) throw new PaddockError("not_running", `the installation in ${home} left no address`);
    return await runChecks(request, { endpoint, internet, progress, signal });
  } finally {
    await askRoot({ action: "down", home });
    await Promise.all([removeHome(home), internet.stop()]);
  }
}

const reply: VerifyReply = await main((await json(process.stdin)) as VerifyRequest, interrupted.signal).then(
  (report) => ({ report }),
  (error) => {
    const { code, message } = toPaddockError(interrupted.signal.reason ?? error);
    return { failure: { code, message } };
  },
);
process.stdout.write(JSON.stringify(reply), () => process.exit(0));
