import { repeat } from "#service";
import { createLedgerWriter } from "#state";
import type { SchedulerParts } from "./schedule.ts";

const TICK_MS = 250;

/** Copies revocations to the machine's ledger, if it has one, until `signal` aborts and once more then. */
export async function keepLedger({ state, settings, log, signal }: SchedulerParts): Promise<void> {
  const { PADDOCK_LEDGER_DIR: dir, PADDOCK_CLUSTER_SECRET: secret } = settings;
  if (!dir) return;
  const write = createLedgerWriter(state, { dir, secret });
  await repeat({ name: "copying revocations", everyMs: TICK_MS, signal, log }, write);
  await write().catch((err: unknown) => log.warn({ err }, "the last copy of revocations failed"));
}
