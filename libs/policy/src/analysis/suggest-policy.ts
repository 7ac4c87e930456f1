import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type Policy, PolicySchema, type RuleSchema } from "#proto/events/v1/policy_pb";
import { matchesHost } from "../decision/index.ts";
import { POLICY_LIMITS } from "../document/limits.ts";
import { normalisePolicy } from "../document/normalise-policy.ts";
import { MAX_PREFIXES } from "./path-set.ts";
import { type Destination, MAX_DESTINATIONS, type Traffic } from "./traffic.ts";

export interface Suggestion {
  /** In normal form. */
  policy: Policy;
  /** What its reviewer should know, a sentence each. */
  notes: string[];
}

type DraftRule = MessageInitShape<typeof RuleSchema>;

/**
 * The narrowest policy that allows the traffic that was allowed, and the traffic that lacked a rule. Of the current
 * policy it keeps the deny rules, and the credentials and exemptions that were used. It adds no credential.
 */
export function suggestPolicy(traffic: Traffic, current: Policy): Suggestion {
  const all = [...traffic.destinations.values()].sort((a, b) => (placeOf(a) < placeOf(b) ? -1 : 1));
  const contacted = new Set(all.filter(({ port }) => port).map(({ host }) => host));
  const destinations = all.filter(({ host, port }) => port || !contacted.has(host));
  const credentials = current.credentials.filter(({ id }) => traffic.credentialIds.has(id));

  const draft = (): Policy =>
    create(PolicySchema, {
      allow: destinations.flatMap((destination) => rulesFor(destination, current)),
      deny: current.deny,
      credentials,
    });
  for (let prefixes = MAX_PREFIXES - 1; prefixes > 0 && !fits(draft()); prefixes--) {
    for (const { paths } of destinations) paths.shrinkTo(prefixes);
  }

  const notes = [
    ...destinations.flatMap(notesOn),
    ...[...traffic.refused].map(
      ([cause, count]) => `Left out: ${count} refused by "${cause}", not for want of a rule.`,
    ),
  ];
  if (traffic.unknown > 0) {
    notes.push(
      `Left out: ${traffic.unknown} that were only counted, named no place, or came after the first ${MAX_DESTINATIONS} destinations.`,
    );
  }
  return { policy: normalisePolicy(draft()), notes };
}

function rulesFor({ host, address, port, unread, paths }: Destination, current: Policy): DraftRule[] {
  if (!port) return [{ host }];
  const ports = [port];
  if (!host) return [{ cidr: `${address}/32`, ports }];
  const narrowed = paths.rules();
  if (!unread && narrowed.length > 0) return narrowed.map((rule) => ({ host, ports, ...rule }));
  const exempt = current.allow.some((rule) => rule.exempt && matchesHost(rule.host, host) && rule.ports.includes(port));
  return [{ host, ports, exempt: unread && exempt }];
}

function notesOn(destination: Destination): string[] {
  const [place, { denied, port }] = [placeOf(destination), destination];
  return [
    ...(denied ? [`New: traffic to ${place} was denied, and this policy allows it.`] : []),
    ...(port ? [] : [`${place} was only looked up, so its ports, methods and paths are not known.`]),
  ];
}

function placeOf({ host, address, port }: Destination): string {
  return `${host ?? address}${port ? `:${port}` : ""}`;
}

/** With room for the default ports, which the normal form adds. */
function fits(policy: Policy): boolean {
  const bytes = toBinary(PolicySchema, policy).length + 8 * MAX_DESTINATIONS;
  return policy.allow.length <= POLICY_LIMITS.rules && bytes <= POLICY_LIMITS.encodedBytes;
}
