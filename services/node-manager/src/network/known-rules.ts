import { create } from "@bufbuild/protobuf";
import { findUnknownField } from "#policy/decision";
import { PolicySchema } from "#proto/events/v1/policy_pb";
import type { Logger } from "#service";
import type { SandboxRules } from "./network.ts";

const HINT = "Nothing is allowed for now: the policy has a restriction that this node does not know; upgrade the node";

/** The rules, or ones that deny everything if this release cannot read all of them. */
export function knownRules(rules: SandboxRules, log: Logger): SandboxRules {
  const unknown = findUnknownField(rules.policy) ?? (rules.ceiling && findUnknownField(rules.ceiling));
  if (!unknown) return rules;
  log.error({ unknown }, "a policy has a field that this node does not know, so its sandbox has no network");
  return { ...rules, policy: create(PolicySchema, { denialHint: HINT }), ceiling: undefined };
}
