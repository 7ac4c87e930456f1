import * as z from "zod";

export const settings = {
  /** How long it keeps bulk records. It keeps the log's events for ever. */
  PADDOCK_AUDIT_DAYS: z.coerce.number().positive().max(36_500).default(90),
};
