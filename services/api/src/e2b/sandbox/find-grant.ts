import type { IncomingMessage } from "node:http";
import type { Sandbox } from "#domain";
import { PaddockError } from "#errors";
import { listE2bGrants } from "#state";
import type { Grant } from "../../auth/grant.ts";
import type { Parts } from "../../parts.ts";
import { headerOf, targetOf } from "../http.ts";
import { readSettings } from "../sandbox-settings.ts";
import { readToken } from "../tokens.ts";
import { type Destination, ENVD_PORT, INTERPRETER_PORT } from "./destination.ts";
import { grantOfLink } from "./signed-links.ts";

export const ACCESS_HEADER = "x-access-token";
export const TRAFFIC_HEADER = "e2b-traffic-access-token";

/** The grant under which a request may reach a port. A sandbox that never was is refused as a wrong token is. */
export async function findGrant(
  parts: Parts,
  request: IncomingMessage,
  { sandboxId, port }: Destination,
  sandbox: Sandbox | undefined,
): Promise<Grant> {
  const { path, query } = targetOf(request);
  const access = sandbox && readToken(parts.secret, "access", headerOf(request, ACCESS_HEADER), sandbox);
  if (access) return access;
  if (port === ENVD_PORT && path === "/files" && query.has("signature")) return grantOfLink(parts, request, sandboxId);
  // The traffic token is handed to visitors, so it runs no code. Clients send it alone for the calls on contexts.
  if (port === ENVD_PORT || (port === INTERPRETER_PORT && !/^\/contexts(\/[\w-]+(\/restart)?)?$/.test(path))) {
    throw new PaddockError("unauthenticated", "X-Access-Token is missing, or is not this sandbox's");
  }
  const traffic = sandbox && readToken(parts.secret, "traffic", headerOf(request, TRAFFIC_HEADER), sandbox);
  if (traffic) return traffic;
  if (port !== INTERPRETER_PORT && (await readSettings(parts.state.sql, sandboxId)).allowPublicTraffic) {
    // Visitors come in on the last key that connected, and so a revocation or a quarantine shuts them out too.
    const [newest] = await listE2bGrants(parts.state.sql, { sandboxId, limit: 1 });
    if (newest) return newest;
  }
  throw new PaddockError("permission_denied", "E2B-Traffic-Access-Token is missing, or is not this sandbox's");
}
