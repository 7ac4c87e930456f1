import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Event } from "#sdk";

const LEAVES_A_STATE = /^sandbox(Running|Paused|Suspended|Stopped|Deleted)$/;

/** A tenant's totals for a period, worked out from its events with none of billing's code. No sandbox may be lost. */
export function workOutUsage(events: Event[], period: { from: Date; to: Date }) {
  const [fromMs, toMs] = [Number(period.from), Number(period.to)];
  const ofType = (type: string) => events.filter(({ payload }) => payload.case === type);

  /** The part of the period that lies between an event and the next of its stream that matches. */
  function msUntil(event: Event, ends: RegExp): number {
    const end = events.find(
      ({ stream, position, payload }) =>
        stream === event.stream && position > event.position && ends.test(payload.case),
    );
    return Math.max(0, Math.min(toMs, end ? timestampMs(end.time) : toMs) - Math.max(fromMs, timestampMs(event.time)));
  }
  const sizeOf = (event: Event) =>
    ofType("sandboxCreated").find(({ stream }) => stream === event.stream).payload.value.spec.size;
  const sum = (some: Event[], amount: (event: Event) => number) =>
    some.reduce((total, event) => total + amount(event), 0);
  const seconds = (some: Event[], field: string) =>
    sum(some, (event) => sizeOf(event)[field] * msUntil(event, LEAVES_A_STATE)) / 1000;
  const readings = ofType("trafficCounted").filter(({ payload }) => {
    const readMs = timestampMs(payload.value.readTime);
    return fromMs <= readMs && readMs < toMs;
  });
  const snapshots = ofType("snapshotStored").filter(({ payload }) => !payload.value.booted);

  return {
    vcpuSeconds: seconds(ofType("sandboxRunning"), "cpus"),
    memoryMibSeconds: seconds([...ofType("sandboxRunning"), ...ofType("sandboxPaused")], "memoryMib"),
    storedByteHours:
      sum(snapshots, (event) => Number(event.payload.value.storedBytes) * msUntil(event, /^snapshotCollected$/)) /
      3_600_000,
    egressBytes: sum(readings, ({ payload }) => Number(payload.value.egressBytes)),
    ingressBytes: sum(readings, ({ payload }) => Number(payload.value.ingressBytes)),
  };
}
