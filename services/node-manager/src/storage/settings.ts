import { z } from "zod";
import type { SettingsOf } from "#service";

export const storageSettings = {
  PADDOCK_STORE_URL: z.url({ protocol: /^https?$/ }),
  /** How long one request to the store may take, and how long a failing one is repeated. */
  PADDOCK_STORE_PATIENCE_SECONDS: z.coerce.number().positive().max(3600).default(20),
  /** The size of the sparse loop file. A larger value grows it at the next mount; it never shrinks. */
  PADDOCK_STORAGE_MIB: z.coerce.number().int().min(256).default(262_144),
  /** The limit on snapshots that the node keeps only to save a download. */
  PADDOCK_CACHE_MIB: z.coerce.number().int().min(0).default(20_480),
};

export type StorageSettings = SettingsOf<typeof storageSettings>;
