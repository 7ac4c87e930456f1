import type { Sandbox } from "#domain";
import { PaddockError } from "#errors";
import type { Caller } from "./auth/authenticate.ts";

/** Another tenant's sandbox gets the same answer as one that does not exist. */
export function ownSandbox(caller: Caller, id: string, found: Sandbox | undefined): Sandbox {
  if (found?.tenant === caller.tenant) return found;
  throw new PaddockError("sandbox_not_found", `sandbox "${id}" not found; \`paddock ls\` lists them`);
}
