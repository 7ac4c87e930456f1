import type { Command } from "commander";
import { createPaddock } from "#sdk";
import { type SizeFlags, sizeOptions, withSizeFlags } from "../flags.ts";
import { print, printList } from "../print.ts";
import { formatAge, notEmpty } from "../values.ts";
import { deleteEach } from "./sandboxes.ts";

export function addSnapshotCommands(program: Command): void {
  const snapshot = program.command("snapshot").description("list and delete checkpoints");
  snapshot
    .command("ls")
    .description("list snapshots, newest first")
    .option("--sandbox <id>", "only this sandbox's", notEmpty)
    .action(async (flags: { sandbox?: string }) =>
      printList(await createPaddock().snapshots.list(flags), {
        ID: (item) => item.id,
        NAME: (item) => item.name,
        SANDBOX: (item) => item.sandbox,
        KIND: (item) => (item.hasMemory ? "full" : "disk"),
        WHERE: (item) => (item.stored ? "store" : item.node),
        STORED: (item) => (item.stored ? `${(item.storedBytes / 2 ** 20).toFixed(1)} MiB` : undefined),
        AGE: (item) => formatAge(item.createTime),
      }),
    );
  snapshot
    .command("rm <id...>")
    .description("delete snapshots")
    .action(async (ids: string[]) => print({ deleted: await deleteEach(ids, createPaddock().snapshots.delete) }));

  const template = program.command("template").description("list and fetch templates");
  template
    .command("ls")
    .description("list templates")
    .action(async () =>
      printList(await createPaddock().templates.list(), { NAME: (item) => item.name, DIGEST: (item) => item.digest }),
    );
  withSizeFlags(template.command("fetch <name>"))
    .description("have every node fetch and boot a template ahead of use; this sets a pool of 0")
    .action(async (name: string, flags: SizeFlags) =>
      print(await createPaddock().templates.fetch(name, sizeOptions(flags))),
    );
}
