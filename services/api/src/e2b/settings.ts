import * as z from "zod";

export const e2bSettings = {
  /** Whether a sandbox or a build that asks for no limit gets the whole internet. */
  PADDOCK_E2B_INTERNET: z.enum(["open", "closed"]).default("closed"),
  /** Whether a sandbox's public ports need the secret label in their host, or are open to whoever has its id. */
  PADDOCK_E2B_PORTS: z.enum(["secret", "open"]).default("secret"),
  /** Where the code interpreter's packages come from. */
  PADDOCK_E2B_PIP_INDEX: z
    .url({ protocol: /^https?$/ })
    .refine((url) => !url.includes("@"), "must have no login, since every tenant's build log shows it")
    .default("https://pypi.org/simple"),
};
