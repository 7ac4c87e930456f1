import assert from "node:assert/strict";
import { SCALE } from "./inspect.ts";
import { startPaddock } from "./start-paddock.ts";

// Every other test's node is the control: it is as emulated as this one, and takes work.
describe("a node that fails a required check", function () {
  this.timeout(200_000 * SCALE);
  let paddock;
  before(async () => {
    paddock = await startPaddock({ env: { PADDOCK_VMM: "qemu", PADDOCK_REQUIRED_CHECKS: "kvm,seccomp" } });
  });
  after(() => paddock?.stop());

  it("is listed as unfit, and takes no sandbox", async () => {
    const [{ state, failedChecks }] = await paddock.client.nodes.list();
    assert.deepEqual([state, failedChecks], ["unfit", ["kvm"]]);
    await assert.rejects(paddock.client.create(), { code: "no_capacity", message: /required check \(kvm\)/ });
  });

  it("fails `paddock doctor`", async () => {
    const { code, stdout } = await paddock.cli(["doctor"]);
    assert.equal(code, 1);
    assert.match(stdout, /^fail +kvm +guests do not run under KVM/m);
  });
});
