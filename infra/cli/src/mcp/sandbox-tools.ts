import type { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import * as z from "zod";
import { ADDS, addTool, DESTROYS, READS, sandboxId } from "./add-tool.ts";
import type { Allowance } from "./allowance.ts";

export function addSandboxTools(server: McpServer, allowance: Allowance): void {
  addTool(server, "create_sandbox", {
    description:
      "Creates a Linux virtual machine. The result has its id, and the network policy, which you cannot change.",
    input: {},
    hints: ADDS,
    async run(_, signal) {
      const sandbox = await allowance.create(signal);
      return { sandbox: sandbox.id, policy: await sandbox.policy.get({ signal }) };
    },
  });

  addTool(server, "list_sandboxes", {
    description: "Lists the sandboxes that you may use. One that sleeps wakes when you use it.",
    input: {},
    hints: READS,
    async run(_, signal) {
      const found = await allowance.list(signal);
      return { sandboxes: found.map(({ id, state, template, parent }) => ({ sandbox: id, state, template, parent })) };
    },
  });

  addTool(server, "fork_sandbox", {
    description: "Copies a sandbox with its files, memory and running processes, to try several things side by side.",
    input: { sandbox: sandboxId, count: z.int().min(1).max(100).default(1) },
    hints: ADDS,
    async run({ sandbox, count }, signal) {
      const { sandboxes, failures } = await allowance.fork(sandbox, count, signal);
      return {
        sandboxes: sandboxes.map(({ id }) => id),
        failures: failures.map(({ error }) => `${error.code}: ${error.message}`),
      };
    },
  });

  addTool(server, "checkpoint_sandbox", {
    description: "Saves a sandbox's files, memory and processes, for rollback_sandbox. The sandbox runs on.",
    input: { sandbox: sandboxId, name: z.string().min(1).max(128).optional().describe("Unique within the sandbox") },
    hints: ADDS,
    run: async ({ sandbox, name }) => ({ checkpoint: await allowance.checkpoint(sandbox, name) }),
  });

  addTool(server, "rollback_sandbox", {
    description: "Returns a sandbox to one of its checkpoints. All that happened in it since then is lost.",
    input: { sandbox: sandboxId, checkpoint: z.string().max(200).describe("Its id or its name") },
    hints: DESTROYS,
    async run({ sandbox, checkpoint }, signal) {
      await allowance.rollback(sandbox, checkpoint, signal);
      return { sandbox, checkpoint };
    },
  });

  addTool(server, "delete_sandbox", {
    description: "Deletes a sandbox with its files. Its forks stay.",
    input: { sandbox: sandboxId },
    hints: DESTROYS,
    async run({ sandbox }, signal) {
      await allowance.delete(sandbox, signal);
      return { deleted: sandbox };
    },
  });
}
