import { consumers } from "./streams.ts";
import { subjects } from "./subjects.ts";

export type BusRole =
  | { service: "api" | "scheduler" | "snapshot-store" | "credential-manager" }
  | { service: "node-manager"; nodeId: string };

/** As nats-server's configuration takes them. */
export interface BusPermissions {
  publish: { allow: string[] };
  subscribe: { allow: string[] };
  allow_responses: boolean;
}

/** Each user has an inbox of its own, so that none reads another's replies. */
export function inboxOf(user: string): string {
  return `_INBOX.${user}`;
}

/** What the NATS user named `user` may do in its role. */
export function busPermissions(user: string, role: BusRole): BusPermissions {
  const { publish, subscribe } = subjectsOf(role);
  return {
    publish: { allow: publish },
    subscribe: { allow: [`${inboxOf(user)}.>`, ...subscribe] },
    allow_responses: role.service === "scheduler",
  };
}

function subjectsOf(role: BusRole): { publish: string[]; subscribe: string[] } {
  switch (role.service) {
    case "api":
      return { publish: [subjects.nudge.name], subscribe: [subjects.events().name, subjects.records().name] };
    case "snapshot-store":
    case "credential-manager":
      return { publish: [subjects.nudge.name], subscribe: [] };
    case "scheduler":
      return {
        publish: [
          "$JS.API.>",
          "$JS.ACK.>",
          subjects.nudge.name,
          subjects.events().name,
          subjects.records().name,
          subjects.commands().name,
        ],
        subscribe: [subjects.nudge.name, subjects.heartbeat().name, subjects.environment().name, subjects.spool().name],
      };
    case "node-manager": {
      const { nodeId } = role;
      const { stream, name } = consumers.commands(nodeId);
      return {
        publish: [
          subjects.reports(nodeId).name,
          subjects.heartbeat(nodeId).name,
          subjects.environment(nodeId).name,
          subjects.spool(nodeId).name,
          `$JS.API.CONSUMER.INFO.${stream}.${name}`,
          `$JS.API.CONSUMER.MSG.NEXT.${stream}.${name}`,
          `$JS.ACK.${stream}.${name}.>`,
        ],
        subscribe: [],
      };
    }
  }
}
