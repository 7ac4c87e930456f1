import type { Command } from "commander";
import { createPaddock } from "#sdk";
import { print } from "../print.ts";

export function addWaitCommand(program: Command): void {
  program
    .command("wait <operation>")
    .description("wait for an operation that an error named, and print the ids of what it made")
    .action(async (operationId: string) => {
      const result = await createPaddock().wait(operationId);
      const { kind, sandboxId, snapshotId, childIds } = result;
      const failures = result.failures.map(({ id, error }) => ({ id, code: error.code, message: error.message }));
      const made = [kind === "create" ? sandboxId : snapshotId, ...childIds].filter((id) => id !== null);
      await print({ ...result, failures }, made);
      if (failures.length > 0) process.exitCode = 1;
    });
}
