import * as z from "zod";
import type { SettingsOf } from "./settings.ts";

export const hangSettings = {
  PADDOCK_HANG_SECONDS: z.coerce.number().int().min(0).max(86_400).default(60),
  PADDOCK_DEADLINE_SCALE: z.coerce.number().min(0.01).max(1000).default(1),
};

/** How long a service may give no sign of life before it is restarted. Undefined if it never is. */
export function hangPatienceMs(settings: SettingsOf<typeof hangSettings>): number | undefined {
  const { PADDOCK_HANG_SECONDS: seconds, PADDOCK_DEADLINE_SCALE: scale } = settings;
  return seconds === 0 ? undefined : Math.min(Math.round(seconds * Math.max(1, scale) * 1000), 2 ** 31 - 1);
}
