import assert from "node:assert/strict";
import fc from "fast-check";
import { align, printable } from "../src/print.ts";
import { addLabel, addVariable, formatDuration, parseDuration, wholeNumber } from "../src/values.ts";

describe("the CLI's values", () => {
  it("reads a time only with its unit", () => {
    const good = ["500ms", "1.5s", "1h30m", "7d", "0", "never"];
    assert.deepEqual(good.map(parseDuration), [500, 1500, 5_400_000, 604_800_000, 0, 0]);
    for (const bad of ["", "10", "-1s", "1 h", "1x", "s", "1h30", "1e3s"]) assert.throws(() => parseDuration(bad), bad);
  });

  it("reads back every time that it prints", () => {
    const time = fc.tuple(fc.nat(10_000), fc.constantFrom(1, 1000, 60_000, 3_600_000)).map(([n, unit]) => n * unit);
    fc.assert(
      fc.property(time, (ms) => parseDuration(formatDuration(ms)) === ms),
      { seed: 1 },
    );
  });

  it("reads only whole numbers in their range", () => {
    assert.equal(wholeNumber(1, 16)("16"), 16);
    for (const bad of ["0", "17", "1.5", "2x", "", "0x2"]) assert.throws(() => wholeNumber(1, 16)(bad), bad);
  });

  it("splits a pair at its first =, and prints no value of a variable", () => {
    assert.deepEqual(addLabel("b=c=d", addLabel("a=")), { a: "", b: "c=d" });
    assert.throws(() => addLabel("alone"));
    assert.throws(() => addVariable("toString"));
    assert.throws(
      () => addVariable("=secret"),
      (error) => error.code === "invalid_argument" && !/secret/.test(error.message),
    );
  });

  it("keeps a guest's text from steering the terminal", () => {
    assert.equal(printable("a\x1b[0m\n\x9b\u202eé"), "a\\u001b[0m\\u000a\\u009b\\u202eé");
    assert.deepEqual(
      align([
        ["ID", "X"],
        ["a\nb", null],
      ]),
      ["ID        X", "a\\u000ab  -"],
    );
  });
});
