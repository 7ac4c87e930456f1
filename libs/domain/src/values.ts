import { type Duration, durationMs, type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";

export const DEFAULT_SIZE = { cpus: 1, memoryMib: 512 };

/** An absent duration is zero. */
export function msOf(duration: Duration | undefined): number {
  return duration ? durationMs(duration) : 0;
}

/** An absent time is the start of the epoch. */
export function timeMsOf(time: Timestamp | undefined): number {
  return time ? timestampMs(time) : 0;
}
