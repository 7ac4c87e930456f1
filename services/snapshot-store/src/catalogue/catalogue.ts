import type { State, StateTransaction } from "#state";
import type { Backend } from "../backends/backend.ts";
import type { StoreSettings } from "../settings.ts";

/** What every operation on the catalogue works with. */
export interface Catalogue {
  state: State;
  backend: Backend;
  settings: StoreSettings;
}

/** A row of `store_objects`. */
export interface ObjectRow {
  id: string;
  /** A deleted one is remembered for as long as a grant could still write to it. */
  state: "open" | "stored" | "garbage" | "deleted";
  /** Who uploads it. Empty for the store itself. */
  nodeId: string;
  snapshotId: string;
  tenant: string;
  template: string;
  booted: boolean;
  baseId: string;
  depth: number;
  wrappedKey: Buffer;
  format: number | null;
  /** 32 bytes for each part. */
  partHashes: Buffer | null;
}

export const HASH_BYTES = 32;
const CATALOGUE_LOCK = 7_101;

/** Changes run one at a time, so that the collector never removes a base that an upload has just chosen. */
export function changeCatalogue<T>(
  { state }: Catalogue,
  work: (transaction: StateTransaction) => Promise<T>,
): Promise<T> {
  return state.transact("service/snapshot-store", async (transaction) => {
    await transaction.sql`select pg_advisory_xact_lock(${CATALOGUE_LOCK})`;
    return work(transaction);
  });
}
