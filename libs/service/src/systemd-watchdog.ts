import { execFile } from "node:child_process";
import type { Logger } from "./logger.ts";

const SIGNS_PER_PATIENCE = 4;

/**
 * Has systemd restart this service if its event loop stands still for `patienceMs`. Outside a unit with `NotifyAccess=`
 * it does nothing. The service sets the watchdog's time itself, in place of `WatchdogSec=`, so the time follows
 * Paddock's settings, and does not run while the program loads. Node has no datagram sockets for systemd's protocol.
 */
export function feedSystemdWatchdog(patienceMs: number, log: Logger): void {
  const { NOTIFY_SOCKET, PATH } = process.env;
  if (!NOTIFY_SOCKET) return;
  let hasWarned = false;
  function notify(): void {
    const signs = [`WATCHDOG_USEC=${patienceMs * 1000}`, "WATCHDOG=1"];
    execFile("systemd-notify", signs, { env: { NOTIFY_SOCKET, PATH }, timeout: patienceMs }, (err) => {
      if (err && !hasWarned) log.warn({ err }, "systemd's watchdog was not told that the service is alive");
      hasWarned = err !== null;
    });
  }
  notify();
  // It goes on while the service stops, since a node-manager may suspend sandboxes for many minutes.
  setInterval(notify, patienceMs / SIGNS_PER_PATIENCE).unref();
}
