import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ServiceImpl } from "@connectrpc/connect";
import { z } from "zod";
import { PaddockError } from "#errors";
import { UsageService } from "#proto/api/v1/usage_pb";
import { findSandbox } from "#state";
import { callerOf } from "../auth/authenticate.ts";
import { ALL_TENANTS } from "../auth/caller.ts";
import { check, labels, line, optionalId } from "../inputs.ts";
import { ownSandbox } from "../own-sandbox.ts";
import type { Parts } from "../parts.ts";
import { tenantOrAll } from "../tenants/named-tenant.ts";

const RANGE = "must be between the years 1970 and 9999";
const time = z
  .custom<Timestamp>()
  .transform(timestampMs)
  .pipe(z.number().min(0, RANGE).lt(Date.UTC(10_000, 0), RANGE))
  .optional();

const fields = {
  startTime: time,
  endTime: time,
  sandboxId: optionalId,
  labels,
  byLabels: z.array(line(128).min(1, "must not be empty")).max(4, "must be at most four"),
  pageToken: z.string().max(32_768),
};

export function usageRoutes({ state: { sql }, subscribers }: Parts): ServiceImpl<typeof UsageService> {
  return {
    async getUsage(request, context) {
      const caller = callerOf(context);
      const { startTime = 0, endTime = Infinity, sandboxId } = check(request, fields);
      if (endTime < startTime) throw new PaddockError("invalid_argument", "the period ends before it starts");
      const tenant = await tenantOrAll(sql, caller, request);
      if (sandboxId) {
        const sandbox = await findSandbox(sql, sandboxId);
        ownSandbox({ ...caller, tenant: (tenant === ALL_TENANTS && sandbox?.tenant) || tenant }, sandboxId, sandbox);
      }
      const billing = subscribers.client("billing", UsageService);
      return billing.getUsage({ ...request, tenant }, await subscribers.callOptions(context));
    },
  };
}
