import assert from "node:assert/strict";
import { sh, soon } from "./inspect.ts";
import { type OnlinePaddock, startOnline } from "./start-online.ts";

describe("a sandbox's network", function () {
  this.timeout(300_000);
  let paddock: OnlinePaddock;
  before(async () => {
    paddock = await startOnline();
  });
  after(() => paddock?.stop());

  it("allows, denies and adds a key", async () => {
    await paddock.cli(["secret", "set", "key"], { input: "the-real-key" });
    const credentials = [{ host: "api.test", header: "Authorization", value: "Bearer {secret}", secret: "key" }];
    const sandbox = await paddock.client.create({ policy: { allow: [{ host: "api.test" }], credentials } });
    assert.equal(await sh(sandbox, "curl -sS https://api.test"), "hello from api.test");
    assert.equal(paddock.internet.seen.at(-1).headers.authorization, "Bearer the-real-key");
    assert.match(await sh(sandbox, "curl -sS https://other.test 2>&1 || true"), /other\.test/);
    await soon(async () => {
      const { stdout } = await paddock.cli(["events", "--sandbox", sandbox.id]);
      assert.match(stdout, /other\.test/);
      assert.match(stdout, /credential/i);
    });
  });
});
