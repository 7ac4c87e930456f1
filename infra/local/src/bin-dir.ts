import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

/** The folder of the bundles. This code runs only from one of them, and they all lie side by side. */
export function binDir(): string {
  return dirname(fileURLToPath(import.meta.url));
}
