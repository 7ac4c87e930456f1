import { randomBytes } from "node:crypto";
import { chown, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { freePorts, initPostgres, postgresAnswers, postgresCommand, postgresUrl } from "#servers";
import { startServer } from "./start-server.ts";

export interface TestPostgres {
  /** A superuser's, so a test may make more databases. */
  url: string;
  /** Also removes the data. */
  stop(): Promise<void>;
}

const nobody = { uid: 65534, gid: 65534 };

/** Starts a real PostgreSQL with an empty database. Only a `durable` one waits for the disk. */
export async function startPostgres({ durable = false, settings = [] as string[] } = {}): Promise<TestPostgres> {
  const account = process.getuid?.() === 0 ? nobody : undefined;
  // Not TMPDIR, which may be closed to that account. /tmp may be memory.
  const dir = await mkdtemp(`${durable ? "/var/tmp" : "/tmp"}/paddock-postgres-`);
  const remove = (): Promise<void> => rm(dir, { recursive: true, force: true });
  try {
    if (account) await chown(dir, account.uid, account.gid);
    const [port = 0] = await freePorts(1);
    const options = { dataDir: join(dir, "data"), port, password: randomBytes(16).toString("hex") };
    await initPostgres({ ...options, account, sync: false });
    const stop = await startServer({
      argv: postgresCommand(options, [`fsync=${durable}`, ...settings]),
      account,
      answers: (pid) => postgresAnswers(options.dataDir, pid),
    });
    return { url: postgresUrl(options), stop: () => stop().then(remove) };
  } catch (error) {
    await remove();
    throw error;
  }
}
