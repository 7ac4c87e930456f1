import { msOf } from "#domain";
import type { IdleRules } from "#proto/events/v1/types_pb";
import type { Gate } from "./gate.ts";
import type { HeldSandbox } from "./held-sandbox.ts";

/** Of one CPU. It is below the sixteenth that each guest gets when every vCPU of a full node is busy. */
const BUSY_SHARE = 0.05;
const MAX_WINDOW_MS = 60_000;
const MAX_STEP_MS = 5000;
/** A busy sandbox is seen this many times within its shortest idle timer. */
const WINDOWS_A_TIMER = 3;

interface Meter {
  /** The last reading, and the opening of the gate that it was taken in. */
  last: { opening: number; cpuMs: number; atMs: number };
  /** The window so far. */
  cpuMs: number;
  elapsedMs: number;
}

/**
 * Returns a function, to be called about once a second, that counts sustained CPU use as activity. A stretch in which
 * the gate was shut is left out, because the VMM spends its time there on a snapshot.
 */
export function watchCpu(options: {
  live(): HeldSandbox[];
  readCpuMs(pid: number): Promise<number>;
}): (nowMs: number) => Promise<void> {
  const meters = new WeakMap<Gate, Meter>();

  async function sample({ gate, entry }: HeldSandbox, atMs: number): Promise<void> {
    const { machine, opening } = gate;
    const windowMs = windowOf(entry.spec?.idle);
    const meter = meters.get(gate);
    if (!machine || !windowMs || (meter && atMs - meter.last.atMs < Math.min(windowMs, MAX_STEP_MS))) return;
    // The VM may have ended meanwhile.
    const cpuMs = await options.readCpuMs(machine.vm.pid).catch(() => undefined);
    if (cpuMs === undefined || !gate.machine || gate.opening !== opening) return;
    const next = { cpuMs: 0, elapsedMs: 0, ...meter, last: { opening, cpuMs, atMs } };
    if (meter?.last.opening === opening) {
      next.cpuMs += cpuMs - meter.last.cpuMs;
      next.elapsedMs += atMs - meter.last.atMs;
    }
    const isOver = next.elapsedMs >= windowMs;
    if (isOver && next.cpuMs >= next.elapsedMs * BUSY_SHARE) gate.touch();
    meters.set(gate, isOver ? { ...next, cpuMs: 0, elapsedMs: 0 } : next);
  }

  return async (nowMs) => void (await Promise.all(options.live().map((held) => sample(held, nowMs))));
}

/** How long CPU use must last, on average, to count. Undefined for a sandbox with no idle timer. */
function windowOf(idle: IdleRules | undefined): number | undefined {
  const timers = [idle?.pauseAfter, idle?.suspendAfter, idle?.deleteAfter].map(msOf).filter((ms) => ms > 0);
  return timers.length > 0 ? Math.min(Math.min(...timers) / WINDOWS_A_TIMER, MAX_WINDOW_MS) : undefined;
}
