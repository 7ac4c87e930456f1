import { failureOf } from "#domain";
import { PaddockError } from "#errors";
import type { JournalEntry } from "#proto/node/v1/journal_pb";

/** The kernel's last words in a restart, and in one by SysRq. */
const RESTART = /reboot: (Restarting system|machine restart)|sysrq: Resetting/;
/** The agent powers off by a restart, since nothing else ends both VMMs. It says so first. */
const NO_RESTART = /paddock-agent: powering off|Kernel panic/;
const LAST_LINES = 4;

/**
 * Says why a VM ended. A reboot, a power-off and a panic all end a VMM alike, so only the console tells them apart.
 * A guest that lies there gains nothing but a reboot.
 */
export function describeExit(consoleTail: string): Pick<JournalEntry, "failure" | "rebooted"> {
  const lastWords = consoleTail.split("\n").slice(-LAST_LINES).join("\n");
  const rebooted = RESTART.test(lastWords) && !NO_RESTART.test(lastWords);
  const message = rebooted ? "its guest rebooted" : `its VM ended by itself. Its console ends:\n${consoleTail}`;
  return { failure: failureOf(new PaddockError("vmm_failed", message)), rebooted };
}
