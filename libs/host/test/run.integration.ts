import assert from "node:assert/strict";
import { run } from "#host";

describe("run", () => {
  it("passes input and arguments through untouched", async () => {
    assert.equal(await run("sh", ["-c", 'cat; printf %s "$0"', "$(a) b"], { input: "in " }), "in $(a) b");
  });

  it("reports the status and the program's own words", () =>
    assert.rejects(run("sh", ["-c", "echo broken >&2; exit 3"]), { code: "internal", message: /status 3: broken$/ }));

  it("names a missing program", () =>
    assert.rejects(run("no-such-program", []), { code: "unsupported_host", message: /no-such-program/ }));

  it("kills the program at the deadline", () =>
    assert.rejects(run("sleep", ["600"], { signal: AbortSignal.timeout(50) }), { code: "deadline_exceeded" }));

  it("stops a program that prints without end", () => assert.rejects(run("yes", []), { code: "limit_exceeded" }));
});
