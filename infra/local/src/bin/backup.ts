// The part of `backup` and `restore` that reaches the database and the store. It takes one job on standard input.
import { json } from "node:stream/consumers";
import { busCredentials, busSettings, connectBus, deleteStreams } from "#bus";
import { messageOf, PaddockError, toPaddockError } from "#errors";
import { isConnectionFault } from "#event-log";
import { createLogger, readSettings } from "#service";
import { stateSettings } from "#state";
import { enterCluster } from "#trust";
import { openBackend } from "../../../../services/snapshot-store/src/backends/open-backend.ts";
import { backendSettings } from "../../../../services/snapshot-store/src/settings.ts";
import { backUp, begin, checkUnused, load, type Outcome, withNewPostgres } from "../backup/jobs.ts";
import type { Job, JobReply } from "../backup/run-job.ts";

const BUS_TIMEOUT_MS = 30_000;

const log = createLogger("backup");
log.level = "silent";

/** They hold events and commands that the restored log does not. The scheduler makes and fills new ones. */
async function emptyBus(secret: string): Promise<void> {
  const failure = {
    code: "unavailable" as const,
    message: "NATS does not answer; start it, and run this with --in-place",
  };
  const timer = setTimeout(finish, BUS_TIMEOUT_MS, { failure });
  const creds = busCredentials(secret, { service: "scheduler" });
  const bus = await connectBus({ ...readSettings(busSettings), creds }, log);
  clearTimeout(timer);
  await deleteStreams(bus.manager);
  await bus.close();
}

async function work(job: Job): Promise<Outcome> {
  const settings = readSettings({ ...stateSettings, ...backendSettings });
  enterCluster(settings.PADDOCK_CLUSTER_SECRET);
  const parts = { databaseUrl: settings.PADDOCK_DATABASE_URL, backend: await openBackend(settings, log) };
  if (job.kind === "back-up") return backUp(parts, job.withSnapshots);
  if (job.kind === "restore-home") return withNewPostgres(job.postgres, () => load(parts).then(() => begin(parts)));
  await checkUnused(parts.databaseUrl);
  if (!job.inPlace) await load(parts);
  const outcome = await begin(parts);
  await emptyBus(settings.PADDOCK_CLUSTER_SECRET);
  return outcome;
}

function finish(reply: JobReply): void {
  process.stdout.write(JSON.stringify(reply), () => process.exit(0));
}

try {
  finish({ outcome: await work((await json(process.stdin)) as Job) });
} catch (error) {
  const { code, message } = isConnectionFault(error)
    ? new PaddockError("unavailable", `the database does not answer: ${messageOf(error)}`)
    : toPaddockError(error);
  finish({ failure: { code, message } });
}
