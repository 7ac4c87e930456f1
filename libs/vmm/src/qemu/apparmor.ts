import { readFile } from "node:fs/promises";

/**
 * Gives the command that bubblewrap must be started through on this host, if any.
 *
 * Ubuntu's profile `bwrap-userns-restrict` denies every capability to what bubblewrap starts, so that it gives an
 * ordinary user none in a user namespace. Root's bubblewrap makes no such namespace, and its child needs capabilities
 * to give up root. So where that profile is loaded, bubblewrap stays as unconfined as the process that starts it.
 * A process that has a profile of its own keeps it.
 */
export async function findAppArmorPrefix(): Promise<string[]> {
  const read = (path: string): Promise<string> => readFile(path, "utf8").catch(() => "");
  const restricted = /^unpriv_bwrap \(/m.test(await read("/sys/kernel/security/apparmor/profiles"));
  const unconfined = restricted && (await read("/proc/self/attr/current")).trim() === "unconfined";
  return unconfined ? ["setpriv", "--apparmor-profile", "unconfined"] : [];
}
