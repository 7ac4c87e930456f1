export { joinStreams } from "./join-streams.ts";
export { noticeReset } from "./notice-reset.ts";
