import { type Command, Option } from "commander";
import { PaddockError } from "#errors";
import type { Severity } from "#policy/analysis";
import type { Policy } from "#proto/events/v1/policy_pb";
import { createPaddock } from "#sdk";
import { readText } from "../policy-file.ts";
import { align, print } from "../print.ts";
import { notEmpty } from "../values.ts";

// Loaded only here, so that the other commands start fast.
const analysis = (): Promise<typeof import("#policy/analysis")> => import("#policy/analysis");
const documents = (): Promise<typeof import("#policy")> => import("#policy");

/** Not 1, so that a script can tell a finding from a failure. */
const FOUND_STATUS = 3;

export function addPolicyReviewCommands(group: Command): void {
  group
    .command("check <file>")
    .description("report what a policy file leaves open; needs no server")
    .addOption(
      new Option("--fail-on <severity>", "the least severity that fails it")
        .choices(["high", "medium", "low", "never"])
        .default("medium"),
    )
    .action(async (file: string, { failOn }: { failOn: Severity | "never" }) => {
      const { checkPolicy, SEVERITIES } = await analysis();
      const findings = checkPolicy(await readPolicy(file));
      const failing = failOn === "never" ? [] : SEVERITIES.slice(0, SEVERITIES.indexOf(failOn) + 1);
      const ok = !findings.some(({ severity }) => failing.includes(severity));
      const rows = findings.map(({ severity, code, rule, message }) => [severity, code, rule, message]);
      await print({ ok, findings }, rows.length > 0 ? align(rows) : ["No findings."]);
      if (!ok) process.exitCode = FOUND_STATUS;
    });

  group
    .command("diff <old> <new>")
    .description("fail if the new policy file allows anything that the old one does not; needs no server")
    .action(async (old: string, next: string) => {
      if (old === "-" && next === "-") throw new PaddockError("invalid_argument", "only one of the files can be -");
      const widenings = (await analysis()).diffPolicies(await readPolicy(old), await readPolicy(next));
      const ok = widenings.length === 0;
      const rows = widenings.map(({ kind, rule, example, before }) => [kind, rule, example, `before: ${before}`]);
      await print({ ok, widenings }, ok ? ["The new policy allows nothing that the old one does not."] : align(rows));
      if (!ok) process.exitCode = FOUND_STATUS;
    });

  group
    .command("suggest")
    .argument("<id>", "the sandbox", notEmpty)
    .description("print the narrowest policy that covers its traffic so far, for you to review")
    .action(async (id: string) => {
      const [{ suggestPolicy, Traffic }, files] = await Promise.all([analysis(), documents()]);
      const client = createPaddock();
      const current = files.readPolicyFile(await client.sandbox(id).policy.getYaml()).policy;
      const traffic = new Traffic();
      for await (const { payload } of client.events({ sandbox: id })) {
        if (payload.case === "egress") traffic.add(payload.value);
      }
      const { policy, notes } = suggestPolicy(traffic, current);
      const comments = ["The guest chose this traffic. Review each rule before you set it.", ...notes];
      await print({ policy: files.toPolicyDocument(policy), notes }, [
        ...comments.map((comment) => `# ${comment}`),
        ...files.writePolicyFile(policy).trimEnd().split("\n"),
      ]);
    });
}

async function readPolicy(path: string): Promise<Policy> {
  return (await documents()).readPolicyFile(readText(path), path === "-" ? "stdin" : path).policy;
}
