import type { Command } from "commander";
import { findEndpoint, findHome, homeEndpoint, homeRemoteAccess } from "#sdk";
import type { UpOptions } from "../../../local/src/up.ts";
import { interruptible } from "../interrupts.ts";
import { align, note, print } from "../print.ts";
import { wholeNumber } from "../values.ts";
import { addConfigCommands } from "./config.ts";

// Loaded only here, so that the other commands start fast and work on any system.
const local = (): Promise<typeof import("../../../local/src/index.ts")> => import("../../../local/src/index.ts");

export function addInstallationCommands(program: Command): void {
  program
    .command("setup")
    .description("install and build what is missing or too old; the only step that needs the internet")
    .option("--with-firecracker", "download Firecracker even if this machine cannot run it, as for an image")
    .action(async ({ withFirecracker }: { withFirecracker?: boolean }) => {
      const { prepare, ensureFirecracker } = await local();
      const { assets } = await prepare(note, { update: true });
      if (withFirecracker) await ensureFirecracker({ progress: note });
      note("Set-up is complete.");
      await print(assets);
    });

  program
    .command("up")
    .description("start Paddock on this machine")
    .option("--port <n>", "the API's port (default: the first free one from 7420)", wholeNumber(1024, 65_535))
    .option("--nodes <n>", "how many workers (default: 1, or as many as last time)", wholeNumber(1, 16))
    .option("--rotate-secrets-key", "encrypt the secrets with a new key, and forget the old one")
    .option("--if-down", "do nothing if it is running")
    .option("--at-boot", "also have systemd start it at each boot")
    .option("--no-at-boot", "no longer start it at boot")
    .action(async (flags: Pick<UpOptions, "port" | "nodes" | "ifDown" | "rotateSecretsKey" | "atBoot">) => {
      const { up, readStatus } = await local();
      await up({ ...flags, home: findHome(), progress: note, interruptible });
      await print(await readStatus(findHome()));
    });

  program
    .command("upgrade")
    .description("replace the running services with this version's, while the sandboxes run on")
    .action(async () => {
      const { up, readStatus } = await local();
      await up({ upgrade: true, home: findHome(), progress: note, interruptible });
      await print(await readStatus(findHome()));
    });

  program
    .command("down")
    .description("suspend the sandboxes, stop Paddock, and keep its data")
    .option("--no-suspend", "end running sandboxes, which lose their memory and processes")
    .option("--no-at-boot", "no longer start it at boot")
    .action(async (flags: { suspend: boolean; atBoot: boolean }) => {
      const { down, readStatus } = await local();
      await down({ ...flags, home: findHome(), progress: note, interruptible });
      await print(await readStatus(findHome()));
    });

  addConfigCommands(program);

  program
    .command("status")
    .description("show this machine's services; fails unless all are running")
    .action(async () => {
      const status = await (await local()).readStatus(findHome());
      const rows = status.services.map(({ name, pid, state, restarts, hangs }) => [
        name,
        pid,
        state,
        hangs ? `${restarts} (${hangs} hung)` : restarts,
      ]);
      const table = rows.length > 0 ? ["", ...align([["SERVICE", "PID", "STATE", "RESTARTS"], ...rows])] : [];
      await print(status, [
        `Paddock is ${status.state} in ${status.home}${status.url ? `, at ${status.url}` : ""}`,
        ...(status.atBoot ? ["It starts at boot"] : []),
        ...(status.diskFull
          ? [
              `Its disk is full, with ${status.diskFull.freeMib} MiB free; delete sandboxes, checkpoints or templates, or add space`,
            ]
          : []),
        ...table,
      ]);
      if (status.state !== "running") process.exitCode = 1;
    });

  program
    .command("logs [service...]")
    .description("show the services' logs")
    .option("-n, --lines <n>", "how many of each service's last lines", wholeNumber(0), 100)
    .option("-f, --follow", "go on with new lines")
    .action(async (services: string[], flags: { lines: number; follow?: boolean }) => {
      for await (const entry of (await local()).readLogs(findHome(), { services, ...flags })) {
        await print(entry, [services.length === 1 ? entry.line : `${entry.service} | ${entry.line}`]);
      }
    });

  program
    .command("doctor")
    .description("check what this machine needs, and say what to do")
    .action(async () => {
      const checks = await (await local()).examine(findHome());
      const ok = checks.every((check) => check.status !== "fail");
      await print({ ok, checks }, align(checks.map(({ status, name, detail }) => [status, name, detail])));
      if (!ok) process.exitCode = 1;
    });

  program
    .command("env")
    .description('print shell exports for clients: eval "$(paddock env)"')
    .action(async () => {
      const variables = clientVariables();
      const quote = (text: string): string => (/^[\w:/.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
      await print(
        variables,
        Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`),
      );
    });
}

/** For a home that listens beyond loopback, Paddock's own variables work on other machines too. */
function clientVariables(): Record<string, string> {
  const { url, apiKey } = findEndpoint();
  const [local, remote] = [homeEndpoint(findHome()), homeRemoteAccess(findHome())];
  if (local && remote && [local.url, remote.url].includes(url)) {
    // E2B's clients do not read PADDOCK_CA, so they stay on loopback.
    return {
      PADDOCK_URL: remote.url,
      PADDOCK_CA: remote.ca,
      PADDOCK_API_KEY: apiKey,
      ...e2bVariables(local.url, apiKey),
    };
  }
  return { PADDOCK_URL: url, PADDOCK_API_KEY: apiKey, ...e2bVariables(url, apiKey) };
}

/** Each URL that is left unset would be E2B's own cloud. */
function e2bVariables(url: string, apiKey: string): Record<string, string> {
  const base = url.replace(/\/$/, "");
  return {
    E2B_API_URL: base,
    E2B_SANDBOX_URL: base,
    E2B_VOLUME_API_URL: base,
    E2B_DOMAIN: new URL(url).host,
    E2B_API_KEY: apiKey.replace(/^pdk_/, "e2b_"),
  };
}
