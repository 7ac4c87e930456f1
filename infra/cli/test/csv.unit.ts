import assert from "node:assert/strict";
import { csvLine } from "../src/csv.ts";

describe("CSV", () => {
  it("leaves numbers and plain words bare", () => assert.equal(csvLine(["sbx-1", 1.5, null, ""]), "sbx-1,1.5,,"));

  it("keeps a comma, a semicolon or a quote inside its cell", () =>
    assert.equal(csvLine(["a,b", "a;b", 'say "hi"']), '"a,b","a;b","say ""hi"""'));

  it("keeps text from becoming a formula", () => {
    for (const text of ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "＝1"]) assert.equal(csvLine([text]), `"'${text}"`);
  });
});
