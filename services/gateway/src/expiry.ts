import { timestampMs } from "@bufbuild/protobuf/wkt";
import { type Denial, deny } from "#policy/decision";
import type { CredentialRule, Policy } from "#proto/events/v1/policy_pb";

/** A timer does not follow the wall clock when that is set, so it is never trusted for longer. */
const MAX_WAIT_MS = 60_000;

function expiryMsOf({ expireTime }: CredentialRule): number {
  return expireTime ? timestampMs(expireTime) : Number.POSITIVE_INFINITY;
}

/** Why what carries these credentials of the policy may not go on. */
export function expiryFault(policy: Policy, carried: CredentialRule[]): Denial | undefined {
  const rule = carried.find((each) => expiryMsOf(each) <= Date.now());
  if (!rule) return undefined;
  return deny(
    `credentials[${policy.credentials.indexOf(rule)}]`,
    `the rule for the secret "${rule.secret}" has expired`,
  );
}

/** Calls back each time that a credential of the policy expires, until the result is called. */
export function watchExpiries(policy: Policy, onExpiry: () => void): () => void {
  let pending = policy.credentials.map(expiryMsOf).filter((ms) => Number.isFinite(ms) && ms > Date.now());
  let timer: NodeJS.Timeout | undefined;
  function look(): void {
    const now = Date.now();
    if (pending.some((ms) => ms <= now)) onExpiry();
    pending = pending.filter((ms) => ms > now);
    if (pending.length > 0) timer = setTimeout(look, Math.min(Math.min(...pending) - now, MAX_WAIT_MS));
  }
  look();
  return () => clearTimeout(timer);
}
