import { writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { PaddockError } from "#errors";
import { findProgram } from "./find-program.ts";

export interface NatsUser {
  user: string;
  password: string;
  /** As the server's configuration spells them, such as `{ publish: { allow: ["a.>"] } }`. Default: everything. */
  permissions?: object;
}

export interface NatsOptions {
  /** An existing folder for the configuration and, in `jetstream/`, the streams. */
  dir: string;
  port: number;
  /** Default: anyone may connect. */
  users?: NatsUser[];
}

/** Writes the configuration, and gives the command of a server with JetStream on loopback only. */
export async function natsCommand({ dir, port, users }: NatsOptions): Promise<string[]> {
  const server = findProgram("nats-server");
  if (!server) throw new PaddockError("setup_failed", "nats-server is not installed; run `paddock setup`");
  const path = join(dir, "nats.conf");
  const config = { listen: `127.0.0.1:${port}`, jetstream: { store_dir: dir }, authorization: users && { users } };
  await writeFile(path, JSON.stringify(config, null, 2), { mode: 0o600 });
  return [server, "--config", path];
}

/** Whether the server sends its greeting, which it does once JetStream has started. */
export function natsAnswers(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ port, host: "127.0.0.1", timeout: 2000 });
    socket.once("data", (data) => {
      resolve(data.toString().startsWith("INFO "));
      socket.destroy();
    });
    socket.on("timeout", () => socket.destroy());
    socket.on("error", () => {});
    socket.on("close", () => resolve(false));
  });
}
