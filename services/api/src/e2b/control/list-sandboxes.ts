import * as z from "zod";
import { timeMsOf } from "#domain";
import type { Sandbox } from "#proto/api/v1/sandbox_pb";
import { decodeComponent } from "../http.ts";
import { readFields } from "../read-fields.ts";
import { isNamed } from "../templates/names.ts";
import type { ControlCall, Reply } from "./control-call.ts";
import { everyItem, isAfter, pageFields, pageReply } from "./pages.ts";
import { listView, STATES } from "./views.ts";

const fields = {
  ...pageFields,
  metadata: z.string().default(""),
  state: z
    .string()
    .default("running,paused")
    .transform((list) => list.split(","))
    .pipe(z.array(z.enum(["running", "paused"])).max(2)),
  template: z.string().optional(),
  startedAfter: z.iso.datetime({ offset: true }).transform(Date.parse).default(0),
  order: z.enum(["asc", "desc"]).default("desc"),
};

export async function listSandboxes({ native, query, signal }: ControlCall): Promise<Reply> {
  const { limit, nextToken, metadata, state, template, startedAfter, order } = readFields(query, fields);
  // Clients encode each key and value, then the pairs as a query, and then that as a query's value.
  const pairs = [...new URLSearchParams(metadata)].map((pair) => pair.map((text) => decodeComponent(text, "metadata")));
  const filter = { labels: Object.fromEntries(pairs), states: state.flatMap((name) => STATES[name]) };
  const newestFirst = everyItem(
    async (page) => {
      const { sandboxes, nextPageToken } = await native.sandboxes.listSandboxes({ filter, ...page }, { signal });
      return [sandboxes, nextPageToken];
    },
    order === "desc" ? nextToken : "",
  );

  const found: Sandbox[] = [];
  for await (const sandbox of newestFirst) {
    if (timeMsOf(sandbox.createTime) < startedAfter) break;
    if (order === "asc" && nextToken && !isAfter(sandbox, nextToken)) break;
    if (template && !isNamed(sandbox.template?.name ?? "", template)) continue;
    if (order === "asc") found.unshift(sandbox);
    else if (found.push(sandbox) > limit) break;
    found.length = Math.min(found.length, limit + 1);
  }
  return pageReply(found, limit, listView);
}

/** The first generation's list, which has only the running. */
export function listRunning(call: ControlCall): Promise<Reply> {
  return listSandboxes({ ...call, query: { ...call.query, state: "running" } });
}
