import { PaddockError } from "#errors";
import type { Sql } from "#event-log";
import { nodeToken, sameText } from "#service";
import { identityIn, listIdentities } from "./identities.ts";

/** The node that a call to `server` comes from. It asks the database each time, so a revocation holds at once. */
export async function admitNode(sql: Sql, secret: string, server: string, headers: Headers): Promise<string> {
  const nodeId = headers.get("paddock-node") ?? "";
  const history = await listIdentities(sql, nodeId);
  const bears = (identity: string): boolean =>
    sameText(headers.get("authorization") ?? "", `Bearer ${nodeToken(secret, nodeId, identity)}`);
  const identity = identityIn(history);
  if (nodeId && identity !== undefined && bears(identity)) return nodeId;
  if (history.some((held) => bears(held.identity))) throw new PaddockError("node_revoked", `${nodeId} was revoked`);
  throw new PaddockError("unauthenticated", `${server} does not know this node; join it to this cluster`);
}
