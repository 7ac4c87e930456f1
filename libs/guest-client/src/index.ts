export type * from "./guest-client.ts";
