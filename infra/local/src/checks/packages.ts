import { SYSTEM_FOLDERS } from "#host";
import { checkRequirements, findRequirements } from "../setup/index.ts";
import type { Check } from "./probes.ts";

/** One failed check for each package that is missing or too old, or else one that passes. */
export async function checkPackages(): Promise<Check[]> {
  const unmet = await checkRequirements(await findRequirements());
  if (unmet.length > 0) return unmet.map(({ name, detail }) => ({ name: `package:${name}`, status: "fail", detail }));
  const detail = `all programs are new enough, on the services' PATH (${SYSTEM_FOLDERS.join(":")})`;
  return [{ name: "packages", status: "ok", detail }];
}
