import type { HandlerContext } from "@connectrpc/connect";
import { isDeleting } from "#domain";
import { hasCode } from "#errors";
import type { SuspendAwakeRequest } from "#proto/api/v1/node_pb";
import type { Operation } from "#proto/api/v1/operation_pb";
import { SandboxState } from "#proto/events/v1/types_pb";
import { newId } from "#service";
import { listTenants } from "#state";
import type { Parts } from "../parts.ts";
import { eachMatch } from "./each-match.ts";
import { mutate } from "./mutate.ts";

const AT_ONCE = 4;
const AWAKE = {
  states: [SandboxState.CREATING, SandboxState.RUNNING, SandboxState.PAUSED],
  labels: {},
  ancestorId: "",
};

/** Only a few at a time, so that none spends its deadline in a node's queue. */
export async function suspendAwake(
  parts: Parts,
  request: SuspendAwakeRequest,
  context: HandlerContext,
): Promise<Operation[]> {
  const { sql } = parts.state;
  const operations: Operation[] = [];
  for (const { name: tenant } of await listTenants(sql)) {
    for await (const found of eachMatch(sql, { ...AWAKE, tenant })) {
      if (found.quarantine || isDeleting(found)) continue;
      try {
        const operation = await mutate(
          parts,
          { request, context, tenant, keySuffix: `/${found.id}` },
          async ({ ask, lock }) => ask(await lock(found.id), { case: "suspend", value: { snapshotId: newId("snap") } }),
        );
        if (operations.push(operation) === AT_ONCE) return operations;
      } catch (error) {
        // It has changed since the list was read.
        if (!hasCode(error, "sandbox_gone", "quarantined", "wrong_state")) throw error;
      }
    }
  }
  return operations;
}
