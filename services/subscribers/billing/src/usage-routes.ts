import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ServiceImpl } from "@connectrpc/connect";
import pLimit from "p-limit";
import * as z from "zod";
import { PaddockError } from "#errors";
import type { UsageService } from "#proto/api/v1/usage_pb";
import type { Sql } from "#subscriber";
import { readUsage } from "./read-usage.ts";

/** The other connections stay free for the events and the metrics. */
const QUERIES_AT_ONCE = 2;

const page = z.tuple([z.int().min(0), z.array(z.string().regex(/^[^\0\p{Surrogate}]*$/u)).max(8)]);

export function usageRoutes(sql: Sql, pageSize = 5000): ServiceImpl<typeof UsageService> {
  const inTurn = pLimit(QUERIES_AT_ONCE);
  return {
    async getUsage(request, { signal }) {
      const { startTime, endTime, byLabels, pageToken } = request;
      const [endMs, after] = pageToken ? readToken(pageToken) : [endTime ? timestampMs(endTime) : Infinity, []];
      const period = { fromMs: startTime ? timestampMs(startTime) : 0, toMs: Math.min(endMs, Date.now()) };
      const found = await inTurn(() => {
        signal.throwIfAborted();
        return readUsage(sql, { ...request, ...period, after, limit: pageSize + 1 });
      });
      const last = found.length > pageSize ? found[pageSize - 1] : undefined;
      return {
        rows: found.slice(0, pageSize).map(({ group: [tenant, sandboxId, ...values], ...totals }) => ({
          ...{ ...totals, tenant, sandboxId },
          labels: Object.fromEntries(byLabels.flatMap((name, at) => (values[at] ? [[name, values[at]]] : []))),
          egressBytes: BigInt(totals.egressBytes),
          ingressBytes: BigInt(totals.ingressBytes),
        })),
        endTime: timestampFromMs(period.toMs),
        nextPageToken: last && Buffer.from(JSON.stringify([period.toMs, last.group])).toString("base64url"),
      };
    },
  };
}

function readToken(token: string): z.infer<typeof page> {
  try {
    return page.parse(JSON.parse(Buffer.from(token, "base64url").toString()));
  } catch {
    throw new PaddockError("invalid_argument", "pageToken: must be a token that an earlier page gave");
  }
}
