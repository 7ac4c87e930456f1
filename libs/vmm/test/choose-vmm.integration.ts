import assert from "node:assert/strict";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chooseVmm } from "#vmm";
import { checkBinaries, checkKvm } from "../src/firecracker/binaries.ts";
import { parseCpu } from "../src/host-cpu.ts";

const [withSvm, without] = [parseCpu("flags\t\t: fpu svm npt\n"), parseCpu("flags\t\t: fpu svm_lock hypervisor\n")];
const release = () => assert.fail("nothing should be downloaded");
const unsupported = (message: RegExp) => ({ code: "unsupported_host", message });

describe("the choice of VMM", () => {
  let dir = "";
  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "paddock-vmm-"));
  });
  after(() => rm(dir, { recursive: true }));

  /** A program that only says what it is, in the words of the real ones. */
  async function saying(banner: string) {
    await writeFile(join(dir, banner), `#!/bin/sh\necho ${banner}\n`, { mode: 0o755 });
    return join(dir, banner);
  }
  const check = async (firecracker: string, jailer: string) =>
    checkBinaries({ firecracker: await saying(firecracker), jailer: await saying(jailer) });

  it("emulates where the CPU has no virtualisation, and says what that means", async () => {
    const choice = await chooseVmm({ env: { PADDOCK_VMM: "" }, release, cpu: without });
    assert.deepEqual([choice.isolation, choice.env], ["emulated", { PADDOCK_VMM: "qemu" }]);
    assert.match(choice.summary, /no hardware virtualisation.*not a security boundary/);
  });

  it("emulates on a CPU that has it only when told to", async () => {
    assert.equal((await chooseVmm({ env: { PADDOCK_VMM: "qemu" }, release, cpu: withSvm })).name, "qemu");
    const kvmDevice = join(dir, "absent");
    await assert.rejects(chooseVmm({ env: {}, release, cpu: withSvm, kvmDevice }), unsupported(/cannot open .*absent/));
  });

  it("takes the release, or else the programs that settings name", async () => {
    const programs = { firecracker: await saying("Firecracker v1.15.1"), jailer: await saying("Jailer v1.15.1") };
    const host = { cpu: withSvm, kvmDevice: "/dev/null" };
    const { env, isolation } = await chooseVmm({ env: {}, release: async () => programs, ...host });
    assert.deepEqual([isolation, ...Object.values(env)], ["kvm", "firecracker", ...Object.values(programs)]);
    assert.deepEqual((await chooseVmm({ env, release, ...host })).env, env);
    const withoutJailer = { PADDOCK_FIRECRACKER: programs.firecracker };
    await assert.rejects(chooseVmm({ env: withoutJailer, release, ...host }), unsupported(/PADDOCK_JAILER is not set/));
  });

  describe("with a release to download", () => {
    const programsOf = async (version: string) => ({
      firecracker: await saying(`Firecracker v${version}`),
      jailer: await saying(`Jailer v${version}`),
    });
    const choose = (current: string, previous?: string, env = {}) =>
      chooseVmm({
        ...{ env, cpu: withSvm, kvmDevice: "/dev/null" },
        release: () => programsOf(current),
        previousRelease: previous && (() => programsOf(previous)),
      });

    it("keeps a previous one of another series beside it, unless settings name one", async () => {
      const { env, summary, risky } = await choose("1.18.0", "1.15.1");
      const { firecracker, jailer } = await programsOf("1.15.1");
      assert.deepEqual([env.PADDOCK_PREVIOUS_FIRECRACKER, env.PADDOCK_PREVIOUS_JAILER], [firecracker, jailer]);
      assert.match(summary, /1\.15\.1 only wakes.*CVE-2026-122192/);
      assert.equal(risky, true);
      const named = { PADDOCK_PREVIOUS_FIRECRACKER: "/own/firecracker" };
      for (const choice of [await choose("1.17.1", "1.17.0"), await choose("1.17.0", "1.15.1", named)]) {
        assert.equal(choice.env.PADDOCK_PREVIOUS_FIRECRACKER, undefined);
      }
    });

    it("says that it is out of support, and what to do", async () => {
      const { risky, summary } = await choose("1.15.1");
      assert.equal(risky, true);
      assert.match(summary, /no security fixes since 2026-09-10; .*set PADDOCK_FIRECRACKER_VERSION/);
    });
  });

  it("refuses Firecracker on a CPU that cannot run it, whatever device exists", () =>
    assert.rejects(checkKvm(without, "/dev/null"), unsupported(/no hardware virtualisation/)));

  it("names a setting that is mistyped", () =>
    assert.rejects(chooseVmm({ env: { PADDOCK_VMM: "kvm" }, release }), { message: /PADDOCK_VMM: .*firecracker/ }));

  it("refuses a jailer that is missing, of another release or another program", async () => {
    const firecracker = await saying("Firecracker v1.16.1");
    await assert.rejects(
      checkBinaries({ firecracker, jailer: join(dir, "absent") }),
      unsupported(/absent cannot be run/),
    );
    await assert.rejects(check("Firecracker v1.16.1", "Jailer v1.15.1"), unsupported(/1\.15\.1 and .* 1\.16\.1/));
    await assert.rejects(check("Firecracker v1.16.1", "Firecracker v1.16.1"), unsupported(/is another program/));
  });

  it("refuses a version that has not been tested", async () => {
    for (const version of ["1.14.2", "1.15.0", "1.16.0-dev", "1.19.0", "2.0.0"]) {
      await assert.rejects(check(`Firecracker v${version}`, `Jailer v${version}`), unsupported(/is not supported/));
    }
  });
});
