import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import { run } from "#host";
import { ownAddresses } from "#service";

describe("a machine's own addresses", () => {
  it("include one on a link that has no carrier", async () => {
    assert.equal(process.env.PADDOCK_SEALED, "1", "run this with `npm run sealed`");
    assert.deepEqual(await ownAddresses(), ["127.0.0.1"]);
    const input = "link add one type veth peer name two\naddress add 192.0.2.7/24 dev one\nlink set one up\n";
    await run("ip", ["-batch", "-"], { input });
    try {
      assert.equal(networkInterfaces().one, undefined);
      assert.deepEqual(await ownAddresses(), ["127.0.0.1", "192.0.2.7"]);
    } finally {
      await run("ip", ["link", "delete", "one"]);
    }
  });
});
