import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePorts, type NatsUser, natsAnswers, natsCommand } from "#servers";
import { startServer } from "./start-server.ts";

export interface TestNats {
  url: string;
  /** Also removes the data. */
  stop(): Promise<void>;
  /** Starts it again on the same port. With `wipe` it has lost every stream. */
  restart(options?: { wipe?: boolean }): Promise<void>;
}

/** Starts a real nats-server with JetStream. Without `users`, anyone may connect. */
export async function startNats({ users }: { users?: NatsUser[] } = {}): Promise<TestNats> {
  const dir = await mkdtemp(join(tmpdir(), "paddock-nats-"));
  const remove = (path: string): Promise<void> => rm(path, { recursive: true, force: true });
  const [port = 0] = await freePorts(1);
  const start = async (): Promise<() => Promise<void>> =>
    startServer({ argv: await natsCommand({ dir, port, users }), answers: () => natsAnswers(port) });
  let stop = await start().catch(async (error) => {
    await remove(dir);
    throw error;
  });
  return {
    url: `nats://127.0.0.1:${port}`,
    stop: () => stop().then(() => remove(dir)),
    async restart({ wipe = false } = {}) {
      await stop();
      if (wipe) await remove(join(dir, "jetstream"));
      stop = await start();
    },
  };
}
