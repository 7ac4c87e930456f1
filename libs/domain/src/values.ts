import { type Duration, durationMs, type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";

export const DEFAULT_SIZE = { cpus: 1, memoryMib: 512 };

/** No disk is smaller. A size records it as 0. */
export const DEFAULT_DISK_MIB = 8192;

/** Marks the sandboxes of a build with its id. They are deleted when it ends. */
export const BUILD_LABEL = "paddock.build";

/** An absent duration is zero. */
export function msOf(duration: Duration | undefined): number {
  return duration ? durationMs(duration) : 0;
}

/** An absent time is the start of the epoch. */
export function timeMsOf(time: Timestamp | undefined): number {
  return time ? timestampMs(time) : 0;
}
