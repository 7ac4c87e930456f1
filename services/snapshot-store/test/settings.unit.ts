import assert from "node:assert/strict";
import { readSettings } from "#service";
import { storeSettings } from "../src/settings.ts";

describe("the store's settings", () => {
  const { PADDOCK_GRANT_SECONDS, PADDOCK_TEMPLATES } = storeSettings;
  const read = (env: Record<string, string>) => readSettings({ PADDOCK_GRANT_SECONDS, PADDOCK_TEMPLATES }, env);

  it("allow no grant of more than an hour", () => {
    assert.equal(read({ PADDOCK_GRANT_SECONDS: "3600" }).PADDOCK_GRANT_SECONDS, 3600);
    assert.throws(() => read({ PADDOCK_GRANT_SECONDS: "3601" }), /PADDOCK_GRANT_SECONDS/);
  });

  it("take more templates only with their names", () => {
    assert.deepEqual(read({ PADDOCK_TEMPLATES: "a=/x,b:1.2=/y=z" }).PADDOCK_TEMPLATES, ["a=/x", "b:1.2=/y=z"]);
    assert.throws(() => read({ PADDOCK_TEMPLATES: "/x" }), /NAME=FOLDER/);
  });
});
