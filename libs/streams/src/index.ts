export { joinStreams } from "./join-streams.ts";
