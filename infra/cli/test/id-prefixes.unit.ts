import assert from "node:assert/strict";
import { matchId } from "../src/id-prefixes.ts";
import { kinds } from "../src/names.ts";

describe("a prefix of an id", () => {
  const known = ["sbx-ab12", "sbx-ac34", "sbx-s567"];
  const match = (text, among = known) => matchId(kinds.sandbox, text, among);

  it("finds the one id that begins with it, with or without its kind", () => {
    assert.deepEqual(
      ["ab", "sbx-ac", "s"].map((text) => match(text)),
      known,
    );
  });

  it("is refused with the ids that it fits, if there are several", () => {
    assert.throws(() => match("a"), { code: "invalid_argument", message: /2 sandboxes: sbx-ab12, sbx-ac34/ });
  });

  it("matches nothing if it is empty, as an unset variable is", () => {
    assert.deepEqual(
      ["", "sbx-", "12"].map((text) => match(text, ["sbx-ab12"])),
      ["", "sbx-", "12"],
    );
  });

  it("gives way to a whole id that its user chose", () => {
    assert.equal(matchId(kinds.process, "a", ["proc-a1", "a"]), "a");
  });
});
