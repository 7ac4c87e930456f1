import type { Command } from "commander";
import { createPaddock } from "#sdk";
import { keyOption } from "../flags.ts";
import { policyOptions } from "../policy-file.ts";
import { print } from "../print.ts";
import { notEmpty } from "../values.ts";
import { addPolicyReviewCommands } from "./policy-review.ts";

export function addPolicyCommands(program: Command): void {
  const group = program.command("policy").description("what a sandbox may reach");
  group
    .command("set <id> <file>")
    .description("replace its policy, and wait until it is enforced; the file - is standard input")
    .addOption(keyOption())
    .action(async (id: string, file: string, { idempotencyKey }: { idempotencyKey?: string }) => {
      const { policy = "", policyName } = policyOptions({ policy: file });
      await print(await createPaddock().sandbox(id).policy.set(policy, { policyName, idempotencyKey }), []);
    });
  group
    .command("get <id>")
    .description("print its policy as a file")
    .action(async (id: string) => {
      const { policy } = createPaddock().sandbox(id);
      const [document, yaml] = await Promise.all([policy.get(), policy.getYaml()]);
      await print(document, yaml.trimEnd().split("\n"));
    });
  group
    .command("explain <id> <url>")
    .description("say what its policy does with a URL")
    .option("-X, --method <method>", "the request's method (default: GET)", notEmpty)
    .action(async (id: string, url: string, { method }: { method?: string }) => {
      const explanation = await createPaddock().sandbox(id).policy.explain(url, { method });
      const { allowed, rule, reason } = explanation;
      await print(explanation, [allowed ? reason : `denied by ${rule}: ${reason}`]);
    });
  addPolicyReviewCommands(group);
}
