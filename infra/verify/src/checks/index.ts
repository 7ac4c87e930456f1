import { readPolicyFile } from "#policy";
import type { Check } from "../check.ts";
import { seedCheck } from "../seeds/seed-check.ts";
import { SEEDS } from "../seeds/seeds.ts";
import { CONFINEMENT_CHECKS } from "./confinement.ts";
import { decoyChecks } from "./decoys.ts";
import { GUARDRAIL_CHECKS } from "./guardrails.ts";
import { KEY_CHECKS } from "./keys.ts";
import { MARKER_CHECKS } from "./markers.ts";
import { ROUTING_CHECKS } from "./routing.ts";
import { RULE_CHECKS } from "./rules.ts";

const BUILT_IN = "allow: [{ host: ok.test }]";

/** `file` is the text of the operator's policy. */
export function allChecks(file?: string): Check[] {
  return [
    ...(file === undefined ? [] : decoyChecks("policy", file, readPolicyFile(file).policy)),
    ...decoyChecks("decoys", BUILT_IN, readPolicyFile(BUILT_IN).policy),
    ...[RULE_CHECKS, ROUTING_CHECKS, GUARDRAIL_CHECKS, CONFINEMENT_CHECKS, KEY_CHECKS, MARKER_CHECKS].flat(),
    ...SEEDS.map(seedCheck),
  ];
}
