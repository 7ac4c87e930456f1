import type { JournalEntry } from "#proto/node/v1/journal_pb";
import type { Vm } from "#vmm";

/**
 * Keeps one placement of a sandbox from running once the scheduler may have made another without being forced to.
 * That can happen to one that recovers automatically, and to any whose wake the log has not yet taken.
 */
export class Permit {
  readonly #vms = new Set<Vm>();
  #untilMs = 0;
  #settled: boolean;
  #onChange = (): void => {};

  constructor(
    private readonly entry: JournalEntry,
    private readonly clockMs: () => number,
  ) {
    // A sandbox whose first start is lost is deleted, and starts nowhere else.
    this.#settled = entry.epoch <= 1;
  }

  get needsGrant(): boolean {
    return !this.#settled || (this.entry.spec?.autoRecover ?? false);
  }

  get allowsRunning(): boolean {
    return !this.needsGrant || this.#untilMs > this.clockMs();
  }

  async untilAllowed(signal: AbortSignal): Promise<void> {
    const onAbort = (): void => this.#onChange();
    signal.addEventListener("abort", onAbort);
    while (!this.allowsRunning && !signal.aborted) {
      await new Promise<void>((resolve) => {
        this.#onChange = resolve;
      });
    }
    signal.removeEventListener("abort", onAbort);
    signal.throwIfAborted();
  }

  /** For a VM whose watchdog, if it has one, an earlier process set. */
  adopt(vm: Vm): void {
    this.#vms.add(vm);
    void vm.exited.then(() => this.#vms.delete(vm));
  }

  async guard(vm: Vm): Promise<void> {
    this.adopt(vm);
    if (this.needsGrant) await vm.runUntil(this.#untilMs);
  }

  /** `settled` says that the log has taken the start. */
  async grant({ untilMs = 0, settled }: { untilMs?: number; settled: boolean }): Promise<void> {
    if (!this.needsGrant) return;
    const longer = untilMs > this.#untilMs;
    this.#untilMs = Math.max(this.#untilMs, untilMs);
    this.#settled ||= settled;
    this.#onChange();
    if (this.needsGrant && !longer) return;
    await Promise.all([...this.#vms].map((vm) => vm.runUntil(this.needsGrant ? this.#untilMs : Infinity)));
  }
}
