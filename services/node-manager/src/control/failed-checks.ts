import type { Logger } from "#service";
import { checkHost, type VmmInfo } from "#vmm";
import type { Settings } from "../settings.ts";

/** The required checks that this host does not pass. One that cannot tell has not passed. */
export async function findFailedChecks(settings: Settings, { isolation }: VmmInfo, log: Logger): Promise<string[]> {
  const { PADDOCK_REQUIRED_CHECKS: required, PADDOCK_FIXED_ADVISORIES: fixedAdvisories } = settings;
  const checks = await checkHost({ isolation, fixedAdvisories });
  const failed = checks.filter(({ name, status }) => required.includes(name) && status !== "ok");
  if (failed.length > 0) log.warn({ failed }, "this node takes no work until it passes its required checks");
  return failed.map(({ name }) => name);
}
