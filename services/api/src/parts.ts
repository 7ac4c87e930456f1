import type { State } from "#state";
import type { Changes } from "./changes.ts";

/** What the routes are made of. */
export interface Parts {
  state: State;
  changes: Changes;
  /** The cluster's secret. */
  secret: string;
}
