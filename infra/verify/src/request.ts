import { type ErrorCode, PaddockError } from "#errors";
import type { Assets } from "../../local/src/setup/index.ts";
import type { Check } from "./check.ts";
import { allChecks } from "./checks/index.ts";
import type { Report } from "./report.ts";

export interface VerifyChoices {
  version: string;
  policy?: { name: string; text: string };
  /** How the ids of the wanted checks start. Default: all. */
  only?: string[];
}

/** What the sealed process gets on its standard input. */
export interface VerifyRequest extends VerifyChoices {
  assets: Assets;
  env: Record<string, string>;
}

export type VerifyReply = { report: Report } | { failure: { code: ErrorCode; message: string } };

export function chooseChecks({ policy, only = [""] }: VerifyChoices): Check[] {
  const checks = allChecks(policy?.text);
  const unknown = only.find((start) => !checks.some(({ id }) => id.startsWith(start)));
  if (unknown === undefined) return checks.filter(({ id }) => only.some((start) => id.startsWith(start)));
  const groups = [...new Set(checks.map(({ id }) => id.split("/")[0]))].join(", ");
  throw new PaddockError("invalid_argument", `no check's id starts with "${unknown}"; the groups are ${groups}`);
}
