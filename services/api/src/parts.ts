import type { Issuer } from "#certificates";
import type { GrpcClient } from "#grpc-client";
import type { FairQueue } from "#service";
import type { State } from "#state";
import type { Calls } from "./auth/calls.ts";
import type { Changes } from "./changes.ts";
import type { NodeLinks } from "./fleet/node-links.ts";
import type { Subscribers } from "./subscribers/subscribers.ts";
import type { Auditor } from "./tenants/auditor.ts";

/** What the routes are made of. */
export interface Parts {
  state: State;
  changes: Changes;
  calls: Calls;
  changeQueue: FairQueue;
  logQueue: FairQueue;
  credentialManager: GrpcClient;
  nodes: NodeLinks;
  /** The cluster's root. */
  authority: Issuer;
  auditor: Auditor;
  natsServers: string[];
  subscribers: Subscribers;
  /** Each preview is a subdomain of its host. */
  previewUrl: URL;
  /** The room for all tenants' build uploads. */
  uploadsBytes: number;
  /** The cluster's secret. */
  secret: string;
}
