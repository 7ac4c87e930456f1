export { forEachAtOnce, readAhead } from "./at-once.ts";
export { joinStreams } from "./join-streams.ts";
export { noticeReset } from "./notice-reset.ts";
