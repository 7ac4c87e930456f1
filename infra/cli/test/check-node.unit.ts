import assert from "node:assert/strict";
import { checkNode } from "../src/check-node.ts";

describe("the CLI on an old Node", () => {
  it("says so before it sets up or examines a machine, and lets a client's command try", () => {
    for (const version of ["18.20.4", "20.9.0", "20.18.3"])
      assert.throws(() => checkNode("setup", version), { code: "unsupported_host", message: /20\.19 or newer/ });
    for (const version of ["20.19.0", "20.20.2", "24.1.0"]) assert.doesNotThrow(() => checkNode("doctor", version));
    assert.doesNotThrow(() => checkNode("ls", "18.20.4"));
  });
});
