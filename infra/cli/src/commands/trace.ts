import type { Command } from "commander";
import { createPaddock } from "#sdk";
import { expandSandboxId } from "../id-prefixes.ts";
import { print } from "../print.ts";
import { drawWaterfall } from "../waterfall.ts";

const DEFAULT_COLUMNS = 100;

export function addTraceCommand(program: Command): void {
  program
    .command("trace <operation>")
    .description("show where an operation's time went; a sandbox stands for its latest operation")
    .action(async (given: string) => {
      const trace = await createPaddock().trace(given.startsWith("op-") ? given : await expandSandboxId(given));
      await print(trace, drawWaterfall(trace, process.stdout.columns || DEFAULT_COLUMNS));
    });
}
