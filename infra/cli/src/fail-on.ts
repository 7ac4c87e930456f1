import { Option } from "commander";

/** Not 1, so that a script can tell a finding from a failure. */
export const FOUND_STATUS = 3;

const LEVELS = ["high", "medium", "low"] as const;
export type FailOn = (typeof LEVELS)[number] | "never";

export function failOnOption(otherwise: FailOn): Option {
  return new Option("--fail-on <severity>", `the least severity that gives the status ${FOUND_STATUS}`)
    .choices([...LEVELS, "never"])
    .default(otherwise);
}

/** Says whether the findings pass, and sets the exit status if not. */
export function judge(findings: { severity: string }[], failOn: FailOn): boolean {
  const failing: string[] = failOn === "never" ? [] : LEVELS.slice(0, LEVELS.indexOf(failOn) + 1);
  const ok = !findings.some(({ severity }) => failing.includes(severity));
  if (!ok) process.exitCode = FOUND_STATUS;
  return ok;
}
