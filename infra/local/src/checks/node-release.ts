import type { Finding } from "./probes.ts";

/** The last day of fixes for each major version, from Node's release schedule. */
const END_OF_LIFE: Record<number, string> = {
  20: "2026-04-30",
  21: "2024-06-01",
  22: "2027-04-30",
  23: "2025-06-01",
  24: "2028-04-30",
  25: "2026-06-01",
  26: "2029-04-30",
};

/** Node's HTTP and TLS code faces hostile guests in every gateway. */
export function checkNodeRelease(version: string = process.versions.node, now: Date = new Date()): Finding {
  const major = Number.parseInt(version, 10);
  const advice = "install a current LTS release, and run `paddock upgrade` with it";
  // From 27 on there is one major version a year, which ends in March three years later.
  const end = END_OF_LIFE[major] ?? `${2003 + major}-03-31`;
  return now.toISOString().slice(0, 10) <= end
    ? ["ok", `${version} gets security fixes until ${end}`]
    : ["warn", `${version} has had no security fixes since ${end}, and it parses guests' traffic; ${advice}`];
}
