import { createContextKey, type HandlerContext, type Interceptor } from "@connectrpc/connect";
import { PaddockError } from "#errors";
import { ProcessService } from "#proto/api/v1/process_pb";
import { findApiKey } from "#state";
import type { Parts } from "../parts.ts";
import { ATTACHMENT_PREFIX, readAttachment } from "./attachment.ts";

export interface Caller {
  tenant: string;
  actor: string;
  /** On the data routes: the one sandbox that the token opens. Otherwise empty. */
  sandboxId: string;
}

const callerKey = createContextKey<Caller | undefined>(undefined);

const DATA_SERVICES: string[] = [ProcessService.typeName];

export function authenticate(parts: Parts): Interceptor {
  return (next) => async (request) => {
    const token = /^bearer +(\S+)$/i.exec(request.header.get("authorization") ?? "")?.[1];
    if (!token) throw new PaddockError("unauthenticated", "the call has no `Authorization: Bearer` header");
    const isData = DATA_SERVICES.includes(request.service.typeName);
    request.contextValues.set(
      callerKey,
      isData ? readAttachment(parts.secret, token, Date.now()) : await byKey(parts, token),
    );
    return next(request);
  };
}

export function callerOf(context: HandlerContext): Caller {
  const caller = context.values.get(callerKey);
  if (!caller) throw new Error("the route was reached without authentication");
  return caller;
}

async function byKey({ state }: Parts, token: string): Promise<Caller> {
  if (token.startsWith(ATTACHMENT_PREFIX)) {
    throw new PaddockError("unauthenticated", "this route takes an API key, and never an attachment token");
  }
  const key = await findApiKey(state.sql, token);
  if (!key) throw new PaddockError("unauthenticated", "the API key is not valid; `paddock env` prints the local one");
  return { tenant: key.tenant, actor: `key/${key.id}`, sandboxId: "" };
}
