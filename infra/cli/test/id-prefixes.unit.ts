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

  it("needs its kind or four characters in a destructive command, so that a word deletes nothing", () => {
    const toDelete = (text) => matchId(kinds.sandbox, text, ["sbx-db3k9w0c"], { destructive: true });
    assert.throws(() => toDelete("db"), { code: "invalid_argument", message: /write sbx-db or/ });
    assert.deepEqual(["sbx-db", "db3k", "web"].map(toDelete), ["sbx-db3k9w0c", "sbx-db3k9w0c", "web"]);
  });

  it("gives way to a whole id that its user chose", () => {
    assert.equal(matchId(kinds.process, "a", ["proc-a1", "a"]), "a");
  });
});
