import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { PaddockError } from "#errors";
import { AssignmentSchema, MachineState } from "#proto/node/v1/control_pb";
import { JournalEntrySchema } from "#proto/node/v1/journal_pb";
import { createLogger } from "#service";
import { openJournal } from "../src/sandboxes/journal.ts";
import { openSandboxes } from "../src/sandboxes/sandboxes.ts";
import { describeExit } from "../src/sandboxes/vm-exit.ts";

const log = createLogger("test", "silent");
const sandboxId = "sbx-1";

describe("a node that has taken over a sandbox", () => {
  let dir, host, revision;

  beforeEach(async () => {
    dir = await mkdtemp(join(tmpdir(), "paddock-journal-"));
    host = { hasVm: true, hasVolume: true, paused: false, uploads: [], isStoreUp: true, takesPolicy: true };
    revision = 1;
    const entry = { version: 1, sandboxId, generation: 1, epoch: 1, revision, machineId: "vm-1" };
    await writeFile(join(dir, `${sandboxId}.pb`), toBinary(JournalEntrySchema, create(JournalEntrySchema, entry)));
  });
  afterEach(() => rm(dir, { recursive: true }));

  const set = (change) => async () => void Object.assign(host, change);
  const fillDisk = () => symlink("/dev/full", join(dir, `${sandboxId}.pb.new`));

  /** Starts a node-manager, and returns what gives it an assignment and resolves to its answer. */
  async function startNode() {
    const reports = [];
    const vm = {
      exited: new Promise(() => {}),
      info: {},
      pause: set({ paused: true }),
      resume: set({ paused: false }),
      stop: set({}),
    };
    const volume = { id: "vm-1", remove: set({ hasVolume: false }) };
    const found = host.hasVm ? { machine: { vm, volume, guest: { setClock: set({}) } } } : { keptDisk: volume };
    const sandboxes = await openSandboxes({
      ...{ log, journal: await openJournal(dir, log), signal: new AbortController().signal, clockMs: Date.now },
      machines: {
        adopt: async (wanted) => new Map(wanted.has("vm-1") ? [["vm-1", found]] : []),
        saveDisk: set({}),
        storeInBackground: (id) => host.uploads.push(id),
      },
      storage: {
        status: async () => ({ pressure: "none" }),
        async upload(id) {
          if (!host.isStoreUp) throw new PaddockError("store_unavailable", "");
          host.uploads.push(id);
        },
      },
      network: {
        removeStrays: set({}),
        attach: async () => ({ setPolicy: async () => assert.ok(host.takesPolicy, "the gateway is stuck") }),
      },
      pools: { setUsed() {} },
      reporter: { report: (report) => reports.push(report) },
    });
    return async (kind, value = {}, fields = {}) => {
      const deadline = timestampFromMs(Date.now() + 600_000);
      const step = kind && { id: `step-${++revision}`, deadline, goal: { case: kind, value } };
      const assignment = create(AssignmentSchema, { sandboxId, epoch: 1, revision, step, ...fields });
      reports.length = 0;
      sandboxes.accept(assignment, { generation: 1, traceparent: "" });
      await sandboxes.idle();
      return reports.at(-1);
    };
  }

  it("keeps a volume that has no VM, through restarts and a failed salvage, until its tombstone", async () => {
    Object.assign(host, { hasVm: false, isStoreUp: false });
    const failed = await (await startNode())("salvage", { snapshotId: "snap-1" });
    assert.deepEqual(
      [failed.machine, failed.diskKept, failed.failure.code],
      [MachineState.GONE, true, "store_unavailable"],
    );
    host.isStoreUp = true;
    const ask = await startNode();
    assert.equal((await ask("salvage", { snapshotId: "snap-2" })).failure, undefined);
    assert.deepEqual([host.uploads, host.hasVolume], [["snap-2"], true]);
    await ask("release");
    assert.equal(host.hasVolume, false);
  });

  it("uploads the sandbox's restore point, which the earlier process may not have", async () => {
    await (await startNode())(undefined, {}, { restorePointId: "snap-fork" });
    assert.deepEqual(host.uploads, ["snap-fork"]);
  });

  it("fails a pause that it cannot journal, and leaves the VM running", async () => {
    const ask = await startNode();
    await fillDisk();
    const { failure, machine } = await ask("pause");
    assert.deepEqual([failure?.code, machine, host.paused], ["disk_full", MachineState.RUNNING, false]);
  });

  it("fails a resume that it cannot journal, and leaves the VM paused", async () => {
    const ask = await startNode();
    assert.equal((await ask("pause")).failure, undefined);
    await fillDisk();
    const { failure, machine } = await ask("resume");
    assert.deepEqual([failure?.code, machine, host.paused], ["disk_full", MachineState.PAUSED, true]);
  });

  it("does not acknowledge a policy that it cannot journal", async () => {
    const ask = await startNode();
    assert.equal((await ask(undefined, {}, { policyRevision: 2 })).policyRevision, 2);
    mkdirSync(join(dir, `${sandboxId}.pb.new`));
    assert.ok((await ask(undefined, {}, { policyRevision: 3 })).policyRevision < 3);
  });

  it("answers a step although it cannot enforce the policy that comes with it", async () => {
    const ask = await startNode();
    host.takesPolicy = false;
    const report = await ask("resume", {}, { policyRevision: 2 });
    assert.match(report?.failure.message, /the gateway is stuck/);
  });
});

describe("the end of a VM", () => {
  for (const [name, console, rebooted] of [
    ["a reboot", "[   9.1] reboot: Restarting system\n[   9.1] reboot: machine restart", true],
    ["a reboot that the VMM logs", `[   9.1] reboot: Restarting system${"\n[vm:main] stopping".repeat(6)}`, true],
    ["a reset by SysRq", "[   9.1] sysrq: Resetting", true],
    ["the agent's power-off", "[   9.0] paddock-agent: powering off\n[   9.1] reboot: Restarting system", false],
    ["the kernel's power-off", "[   9.1] reboot: Power down", false],
    ["a panic", "[   9.1] Kernel panic - not syncing: sysrq triggered crash\n[   9.2] Kernel Offset: disabled", false],
    ["a kill", "", false],
  ]) {
    it(`by ${name} is ${rebooted ? "" : "not "}a reboot`, () => assert.equal(describeExit(console).rebooted, rebooted));
  }
});
