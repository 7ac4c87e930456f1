import type { Logger } from "#service";
import { checkHost, stopsWork, type VmmInfo } from "#vmm";
import type { Settings } from "../settings.ts";

/** What each logger was told last, so that a check is logged when it changes, and not each minute. */
const lastLogged = new WeakMap<Logger, string>();

/** The names of the checks that keep work off this host. Every check that it does not pass is logged. */
export async function findFailedChecks(settings: Settings, { isolation }: VmmInfo, log: Logger): Promise<string[]> {
  const checks = await checkHost({ isolation, fixedAdvisories: settings.PADDOCK_FIXED_ADVISORIES });
  const failed = checks.filter(({ status }) => status !== "ok");
  const stopping = failed.filter((check) => stopsWork(check, settings));
  const summary = JSON.stringify(failed);
  if (lastLogged.get(log) !== summary) {
    lastLogged.set(log, summary);
    for (const check of failed) {
      const effect = stopping.includes(check) ? "so it takes no work" : "and takes work all the same";
      log.warn({ check }, `this host does not pass the check "${check.name}", ${effect}`);
    }
  }
  return stopping.map(({ name }) => name);
}
