import type { Logger, SettingsOf } from "#service";
import type { Parts } from "../parts.ts";
import type { NativeFor } from "./native.ts";
import type { e2bSettings } from "./settings.ts";

/** What the adapter's routes are made of. */
export interface Adapter {
  parts: Parts;
  log: Logger;
  settings: SettingsOf<typeof e2bSettings>;
  /** Paddock's own API, as the holder of an API key or an attachment token sees it. */
  nativeFor: NativeFor;
}
