import { readFileSync } from "node:fs";
import { guestLink, type NetworkNamespace } from "#host";

/**
 * Returns a function that runs `read` only if a frame has crossed the guest's link since it last succeeded. Reading
 * counters starts a program, which a silent guest is not worth.
 */
export function watchTap(namespace: NetworkNamespace): <T>(read: () => Promise<T>) => Promise<T | undefined> {
  let seen: string | undefined;
  return async (read) => {
    const devices = namespace.enter(() => readFileSync("/proc/thread-self/net/dev", "latin1"));
    const now = devices.split("\n").find((line) => line.includes(`${guestLink.tap}:`));
    if (now === seen) return undefined;
    const result = await read();
    seen = now;
    return result;
  };
}
