export { AGENT_PORT, createGuestClient, GUEST_PROTOCOL } from "./create-guest-client.ts";
export type * from "./guest-client.ts";
