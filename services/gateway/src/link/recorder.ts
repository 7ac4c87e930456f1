import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { printable, printableTarget } from "#gateway-link";
import type { EgressRecordSchema, EgressTargetSchema } from "#proto/events/v1/egress_pb";
import type { NodeLink } from "./node-link.ts";

export type Target = MessageInitShape<typeof EgressTargetSchema>;
type Record = MessageInitShape<typeof EgressRecordSchema>;

/** For denials and for permits apart, so that a flood of one does not hide the other. */
const BURST = 1000;
const PER_SECOND = 100;
const MAX_QUEUED = 4096;
const MAX_SUMMARIES = 32;
/** A full batch of the largest records fits into a frame. */
const BATCH = 64;
const FLUSH_MS = 20;

/** Sends decisions and activity to the node-manager. What exceeds the rate or the queue is counted in summaries. */
export class Recorder {
  revision = 0n;
  readonly #link: Pick<NodeLink, "ready" | "send">;
  readonly #queue: Record[] = [];
  readonly #summaries = new Map<string, { allowed: boolean; rule: string; destination: string; count: bigint }>();
  readonly #budgets = { allowed: BURST, denied: BURST };
  #flush: NodeJS.Timeout | undefined;
  #active = false;

  constructor(link: Pick<NodeLink, "ready" | "send">) {
    this.#link = link;
  }

  record(target: Target, { allowed, rule, reason = "" }: { allowed: boolean; rule: string; reason?: string }): void {
    this.#active = true;
    const budget = allowed ? "allowed" : "denied";
    if (this.#budgets[budget] === 0 || this.#queue.length >= MAX_QUEUED) {
      this.#summarise(allowed, rule, printable(target.host || target.address || "", 253));
      return;
    }
    this.#budgets[budget]--;
    this.#enqueue({
      case: "decision",
      value: { target: printableTarget(target), allowed, rule, reason: printable(reason, 1000) },
    });
    this.#flush ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  noteActivity(): void {
    this.#active = true;
  }

  /** Called once a second. */
  tick(): void {
    this.#budgets.allowed = Math.min(BURST, this.#budgets.allowed + PER_SECOND);
    this.#budgets.denied = Math.min(BURST, this.#budgets.denied + PER_SECOND);
    if (!this.#link.ready) return;
    if (this.#active) this.#link.send({ case: "activity", value: {} });
    this.#active = false;
    for (const value of this.#summaries.values()) this.#enqueue({ case: "summary", value });
    this.#summaries.clear();
    this.flush();
  }

  flush(): void {
    clearTimeout(this.#flush);
    this.#flush = undefined;
    while (this.#queue.length > 0 && this.#link.ready) {
      this.#link.send({ case: "records", value: { records: this.#queue.splice(0, BATCH) } });
    }
  }

  #enqueue(kind: Record["kind"]): void {
    this.#queue.push({ time: timestampNow(), policyRevision: this.revision, kind });
  }

  #summarise(allowed: boolean, rule: string, destination: string): void {
    const own = `${allowed} ${rule} ${destination}`;
    const fits = this.#summaries.has(own) || this.#summaries.size < MAX_SUMMARIES;
    const key = fits ? own : `${allowed}`;
    const summary = this.#summaries.get(key) ?? {
      allowed,
      rule: fits ? rule : "",
      destination: fits ? destination : "",
      count: 0n,
    };
    summary.count++;
    this.#summaries.set(key, summary);
  }
}
