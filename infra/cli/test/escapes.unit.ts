import assert from "node:assert/strict";
import { createEscapeReader } from "../src/escapes.ts";

/** What the guest gets, with "|" where the person left. */
function passed(chunks: string[]) {
  const read = createEscapeReader();
  let sent = "";
  for (const chunk of chunks) {
    const { keys, leave } = read(Buffer.from(chunk));
    sent += Buffer.from(keys).toString();
    if (leave) return `${sent}|`;
  }
  return sent;
}

describe("a terminal's escapes", () => {
  for (const [typed, sent] of [
    ["~.", "|"],
    ["ls\r~.more", "ls\r|"],
    ["cd ~.\r", "cd ~.\r"],
    ["~/bin\r", "~/bin\r"],
    ["~~.", "~."],
    ["~\r~.", "~\r|"],
  ]) {
    it(`make ${JSON.stringify(sent)} of ${JSON.stringify(typed)}, typed or pasted`, () => {
      assert.deepEqual([passed([...typed]), passed([typed])], [sent, sent]);
    });
  }
});
