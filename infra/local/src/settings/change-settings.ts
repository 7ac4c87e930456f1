import type { Env } from "../root/operator-settings.ts";
import { checkValue, displayValue, isSetting, similarSetting } from "./known-settings.ts";

export interface Changed {
  settings: Env;
  /** One sentence for each setting that differs now. None shows a secret. */
  changes: string[];
}

/** Lays `given` over the kept settings. An empty value drops one, and a name that is no setting is passed over. */
export function changeSettings(kept: Env, given: Env): Changed {
  const settings = { ...kept };
  for (const [name, value] of Object.entries(given).filter(([name]) => isSetting(name))) {
    if (value) checkValue(name, value);
    // NAME and NAME_FILE are one setting, so each replaces the other.
    const twin = name.endsWith("_FILE") ? name.replace(/_FILE$/, "") : `${name}_FILE`;
    if (!given[twin]) delete settings[twin];
    if (value) settings[name] = value;
    else delete settings[name];
  }
  const names = Object.keys({ ...kept, ...settings }).sort();
  const changes = names.flatMap((name) => {
    const [before, now] = [kept[name], settings[name]];
    if (before === now) return [];
    const was = before === undefined ? "" : ` (it was ${displayValue(name, before)})`;
    return `${name} is ${now === undefined ? "dropped" : `now ${displayValue(name, now)}`}${was}`;
  });
  return { settings, changes };
}

/** A sentence for each variable that looks like a misspelt setting. */
export function findMisspelt(given: Env): string[] {
  return Object.keys(given).flatMap((name) => {
    const similar = isSetting(name) || name === "PADDOCK_CACHE" ? undefined : similarSetting(name);
    return similar ? `${name} is not a setting, and is ignored; did you mean ${similar}?` : [];
  });
}
