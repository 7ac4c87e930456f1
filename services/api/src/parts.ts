import type { GrpcClient } from "#grpc-client";
import type { State } from "#state";
import type { Changes } from "./changes.ts";

/** What the routes are made of. */
export interface Parts {
  state: State;
  changes: Changes;
  credentialManager: GrpcClient;
  /** The cluster's secret. */
  secret: string;
}
