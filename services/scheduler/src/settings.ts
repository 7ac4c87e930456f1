import * as z from "zod";
import { busSettings } from "#bus";
import { clusterSettings } from "#service";
import { stateSettings } from "#state";

export const settings = {
  ...stateSettings,
  ...busSettings,
  ...clusterSettings,
  /** vCPUs to each CPU of a node. Agents mostly wait, so many can share one. */
  PADDOCK_CPU_OVERCOMMIT: z.coerce.number().positive().max(1000).default(16),
  PADDOCK_MEMORY_OVERCOMMIT: z.coerce.number().positive().max(100).default(1),
  PADDOCK_RESERVED_CPUS: z.coerce.number().min(0).default(0),
  PADDOCK_RESERVED_MEMORY_MIB: z.coerce.number().int().min(0).default(1024),
  /** How long a node may be silent before its sandboxes are lost. */
  PADDOCK_LEASE_SECONDS: z.coerce.number().min(3).max(86_400).default(60),
  /** Where one machine keeps a copy of its revocations, for a restore. A cluster has them in NATS. */
  PADDOCK_LEDGER_DIR: z.string().optional(),
  /** How long Postgres keeps the bulk records. */
  PADDOCK_RECORD_DAYS: z.coerce.number().positive().max(36_500).default(30),
};
