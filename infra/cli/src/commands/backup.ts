import type { Command } from "commander";
import { PaddockError } from "#errors";
import { createPaddock, findHome } from "#sdk";
import { interruptible } from "../interrupts.ts";
import { note, print } from "../print.ts";
import { notEmpty } from "../values.ts";

const local = (): Promise<typeof import("../../../local/src/index.ts")> => import("../../../local/src/index.ts");

const CLUSTER = "the folder that `cluster init` wrote (default: this machine's home)";
const MAX_NAMED = 10;

export function addBackupCommands(program: Command): void {
  program
    .command("backup <folder>")
    .description("save the database, the stored snapshots and the keys in a new folder, while Paddock runs")
    .option("--cluster <folder>", CLUSTER, notEmpty)
    .option("--no-snapshots", "leave the snapshots out, for a bucket that has a backup of its own")
    .action((folder: string, { cluster, snapshots }: { cluster?: string; snapshots: boolean }) =>
      interruptible(async (signal) => {
        const options = { home: findHome(), cluster, withSnapshots: snapshots, progress: note, signal };
        await report(await (await local()).backUp(folder, options));
        note(`The backup is in ${folder}. Its keys.json opens every snapshot and secret, so keep it safe.`);
      }),
    );

  program
    .command("restore [folder]")
    .description("put a backup into a new home, or into a cluster's empty database")
    .option("--cluster <folder>", CLUSTER, notEmpty)
    .option("--in-place", "for a cluster whose database you have put back yourself; takes no backup")
    .action((folder: string | undefined, { cluster, inPlace = false }: { cluster?: string; inPlace?: boolean }) =>
      interruptible(async (signal) => {
        if (inPlace === Boolean(folder)) {
          throw new PaddockError("invalid_argument", "give either a backup's folder or --in-place");
        }
        await report(await (await local()).restore(folder, { home: findHome(), cluster, progress: note, signal }));
        const start = cluster ? "Start the services" : "Run `paddock up`";
        note(`Restored. ${start} and check the result. No garbage is collected until \`paddock accept-restore\`.`);
      }),
    );

  program
    .command("accept-restore")
    .description("agree to a restore: collect garbage again, and end the VMs that the backup does not know")
    .action(async () => print(await createPaddock().nodes.acceptRestore()));
}

async function report(outcome: { snapshots: number; missing: string[] }): Promise<void> {
  const { snapshots, missing } = outcome;
  const named = `${missing.slice(0, MAX_NAMED).join(", ")}${missing.length > MAX_NAMED ? ", …" : ""}`;
  if (missing.length > 0) note(`The store lacks ${missing.length} of ${snapshots} snapshots: ${named}`);
  await print(outcome);
}
