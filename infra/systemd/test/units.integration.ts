import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { appendFileSync, cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const UNITS = ["paddock@api.service", "paddock-node.service", "paddock-nats.service"];

/** It only warns of a line that it does not know, so all that it prints counts. */
function verify(dir) {
  const paths = UNITS.map((unit) => join(dir, unit));
  const { status, stdout, stderr } = spawnSync("systemd-analyze", ["verify", ...paths], { encoding: "utf8" });
  return { status, said: stdout + stderr };
}

describe("the systemd units", () => {
  it("pass systemd-analyze verify", () => {
    assert.deepEqual(verify("infra/systemd"), { status: 0, said: "" });
  });

  it("would not with a misspelt line", () => {
    const dir = mkdtempSync(join(tmpdir(), "paddock-units-"));
    try {
      cpSync("infra/systemd", dir, { recursive: true });
      appendFileSync(join(dir, "paddock@.service"), "[Service]\nRestrat=always\n");
      assert.match(verify(dir).said, /Restrat/);
    } finally {
      rmSync(dir, { recursive: true });
    }
  });
});
