import type { Rule } from "#proto/events/v1/policy_pb";

/** An allow rule or a credential. No methods means all. */
type Grant = Pick<Rule, "methods" | "websocket">;

export const READING_METHODS: readonly string[] = ["GET", "HEAD", "OPTIONS", "QUERY", "PROPFIND", "REPORT", "SEARCH"];

export function onlyReads({ methods }: Pick<Rule, "methods">): boolean {
  return methods.length > 0 && methods.every((method) => READING_METHODS.includes(method));
}

/** A WebSocket begins as a GET and then carries data both ways, so a rule that only reads must ask for it. */
export function opensWebSocket(rule: Grant): boolean {
  return rule.websocket ?? !onlyReads(rule);
}

/** Whether the rule covers a plain GET, and not one that opens a WebSocket. */
export function singlesOutWebSockets(rule: Grant): boolean {
  return !opensWebSocket(rule) && (rule.methods.length === 0 || rule.methods.includes("GET"));
}
