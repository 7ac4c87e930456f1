import { equals } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { isDeleting, type Sandbox } from "#domain";
import { PaddockError } from "#errors";
import type { Sql } from "#event-log";
import { credentialCovers } from "#policy/decision";
import { CredentialRefusal, EgressProtocol, type EgressTarget } from "#proto/events/v1/egress_pb";
import { type CredentialRule, CredentialRuleSchema } from "#proto/events/v1/policy_pb";
import { SandboxState } from "#proto/events/v1/types_pb";
import { Placement } from "#proto/state/v1/sandbox_pb";
import { findSandbox } from "#state";

/** A node's word that it holds a sandbox. */
export interface Claim {
  nodeId: string;
  sandboxId: string;
  epoch: number;
}

export interface Question extends Claim {
  rule?: CredentialRule;
  target?: EgressTarget;
}

/** Why a request gets no secret. The guest reads the message. */
export class Refusal extends Error {
  readonly refusal: CredentialRefusal;

  constructor(refusal: CredentialRefusal, reason: string) {
    super(reason);
    this.refusal = refusal;
  }
}

/** One error for every cause, so that a node learns nothing of another's sandboxes. */
export async function requireHeld(sql: Sql, { nodeId, sandboxId, epoch }: Claim): Promise<Sandbox> {
  const sandbox = await findSandbox(sql, sandboxId);
  if (sandbox?.nodeId === nodeId && sandbox.epoch === epoch && mayRun(sandbox)) return sandbox;
  throw new PaddockError("stale_epoch", `${nodeId} does not hold this sandbox at epoch ${epoch}`);
}

/** Finds the question's rule in the committed policy, and checks that it is in force for the target. */
export async function authorise(sql: Sql, question: Question): Promise<{ sandbox: Sandbox; rule: CredentialRule }> {
  const { rule: asked, target } = question;
  const sandbox = await requireHeld(sql, question);
  if (sandbox.quarantine) throw new Refusal(CredentialRefusal.FORBIDDEN, "the sandbox is quarantined");
  const rule = asked && sandbox.policy?.credentials.find((each) => equals(CredentialRuleSchema, each, asked));
  if (!rule) throw new Refusal(CredentialRefusal.FORBIDDEN, "the rule is not in the sandbox's current policy");
  if (!target || !covers(rule, target))
    throw new Refusal(CredentialRefusal.FORBIDDEN, "the rule is for other requests");
  const expiryMs = rule.expireTime ? timestampMs(rule.expireTime) : Number.POSITIVE_INFINITY;
  if (Date.now() >= expiryMs) {
    throw new Refusal(CredentialRefusal.EXPIRED, `the rule expired at ${new Date(expiryMs).toISOString()}`);
  }
  return { sandbox, rule };
}

function covers(rule: CredentialRule, { protocol, host, port, method, path, websocket }: EgressTarget): boolean {
  const flow = { protocol: "tls", name: host, port, request: { method, path, websocket } } as const;
  return protocol === EgressProtocol.HTTPS && credentialCovers(rule, flow);
}

/** A sandbox keeps its old state until a new placement runs, and the restore hook needs the network before that. */
function mayRun(sandbox: Sandbox): boolean {
  const { state, placement, operations } = sandbox;
  if (isDeleting(sandbox)) return false;
  if (state === SandboxState.LOST || state === SandboxState.FAILED) {
    const kind = operations[0]?.intent?.kind.case;
    return placement === Placement.STARTING && (kind === "wake" || kind === "rollback");
  }
  return placement === Placement.STARTING || placement === Placement.HOLDING;
}
