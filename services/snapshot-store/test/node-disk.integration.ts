import assert from "node:assert/strict";
import { chown, mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { run } from "#host";
import { newId } from "#service";
import { eventually } from "#testbed";
import { releaseStorage } from "../../node-manager/src/storage/index.ts";
import { factsOf, gate, hashesOf, hashOf, save, scribble, signal, startNode, useRig } from "./rig/index.ts";

describe("a node's volumes and snapshots", function () {
  this.timeout(120_000);
  const rig = useRig("folder");
  const fresh = (node = rig.a) => node.volume(rig.store.template.digest);

  it("gives every VM of a snapshot one memory file that nobody can write, and a disk of its own", async () => {
    const volume = await fresh();
    await chown(volume.diskPath, 70_000, 70_000);
    const { id, hashes } = await save(rig.store, volume);
    for (const node of [rig.a, rig.b]) {
      const [one, other] = [await node.volume(id), await node.volume(id)];
      const path = one.memory?.memoryPath ?? "";
      assert.deepEqual(other.memory, { ...one.memory, compatibility: "test-1" });
      assert.equal((await stat(path)).mode & 0o777, 0o444);
      await assert.rejects(writeFile(path, "x"), { code: "EROFS" });
      assert.equal((await save(rig.store, one)).kind, "diff");
      assert.deepEqual(await hashesOf(other), hashes);
    }
  });

  it("returns the first result for a repeated id", async () => {
    const volume = await fresh();
    const { id, hashes } = await save(rig.store, volume);
    await volume.snapshot({ facts: factsOf(id), saveMemory: () => assert.fail("saved again") });
    const again = { id: volume.id, snapshotId: rig.store.template.digest, signal };
    assert.equal(await hashOf((await rig.a.storage.createVolume(again)).diskPath), hashes[0]);
    await assert.rejects(rig.a.storage.createVolume({ ...again, snapshotId: id }), { code: "name_taken" });
    await volume.remove();
    await volume.remove();
    assert.deepEqual(await rig.a.list("volumes"), []);
  });

  it("takes a full snapshot after a failed one", async () => {
    const volume = await fresh();
    await save(rig.store, volume);
    const facts = factsOf(newId("snap"));
    await assert.rejects(volume.snapshot({ facts, saveMemory: () => Promise.reject(new Error("no VMM")) }), /no VMM/);
    assert.ok(!(await rig.a.list("snapshots")).includes(facts.id));
    const [full, diff] = [await save(rig.store, volume), await save(rig.store, volume)];
    assert.deepEqual([full.kind, diff.kind], ["full", "diff"]);
    assert.deepEqual(await hashesOf(await rig.b.volume(diff.id)), diff.hashes);
  });

  it("finds all again after a restart, and takes a full snapshot where a save was cut short", async () => {
    const { store, a } = rig;
    const [clean, doubtful] = [await fresh(), await fresh()];
    const booted = await save(store, clean, { bootedKey: "restart" });
    await save(store, doubtful);
    const saving = gate();
    const forEver = () => new Promise<void>(() => saving.open());
    void doubtful.snapshot({ facts: factsOf(newId("snap")), saveMemory: forEver });
    await saving.opened;
    for (const path of ["snapshots/snap-half", "volumes/vol-half", "incoming/half"]) {
      await mkdir(join(a.dir, "btrfs", path));
      await run("btrfs", ["subvolume", "create", join(a.dir, "btrfs", path, "files")]);
    }

    await a.restart({ unmount: true });
    const kinds: Record<string, string> = {};
    for (const volume of await a.storage.adoptVolumes()) kinds[volume.id] = (await save(store, volume)).kind;
    assert.deepEqual(kinds, { [clean.id]: "diff", [doubtful.id]: "full" });
    assert.equal(a.storage.findBooted("restart"), booted.id);
    assert.doesNotMatch(await run("btrfs", ["subvolume", "list", join(a.dir, "btrfs")]), /half/);
  });

  it("frees its loop device when released", async () => {
    const { b } = rig;
    const devices = () => run("losetup", ["--associated", join(b.dir, "btrfs.img")]);
    assert.notEqual(await devices(), "");
    await b.storage.close();
    await releaseStorage(b.dir);
    await releaseStorage(b.dir);
    await eventually(async () => (await devices()) === "");
  });

  it("uses no loop file in a folder that is on btrfs, also beside another node", async () => {
    const releases: (() => unknown)[] = [];
    const node = await startNode(rig.store, "node-c", releases, join(rig.a.dir, "btrfs", "node-c"));
    rig.releases.push(...releases.slice(1));
    const first = await save(rig.store, await fresh());
    const second = await save(rig.store, await node.volume(first.id));
    assert.deepEqual(await hashesOf(await rig.a.volume(second.id)), second.hashes);
    assert.deepEqual(await readdir(node.dir), ["ballast", "btrfs"]);
    await node.storage.close();
  });

  it("says disk_full when btrfs is full, leaves nothing, and works once there is room", async () => {
    const { store, a, b } = rig;
    const large = await save(store, await fresh(), { mib: 12 });
    await a.upload(large.id);
    await b.restart({ wipe: true, env: { PADDOCK_STORAGE_MIB: "256" } });
    const volume = await fresh(b);
    const filler = join(b.dir, "btrfs", "filler");
    await run("fallocate", ["--length", `${(await b.storage.status()).freeMib - 4}MiB`, filler]);

    await assert.rejects(b.volume(large.id), { code: "disk_full" });
    const saveMemory = ({ memoryPath }: { memoryPath: string }) =>
      scribble(memoryPath, 0, 30).then(() => scribble(memoryPath, 30, 1));
    await assert.rejects(volume.snapshot({ facts: factsOf(newId("snap")), saveMemory }), { code: "disk_full" });
    assert.deepEqual(await b.list("snapshots"), [store.template.digest]);
    assert.deepEqual([await b.list("incoming"), await b.list("volumes")], [[], [volume.id]]);

    await rm(filler);
    await eventually(async () => assert.deepEqual(await hashesOf(await b.volume(large.id)), large.hashes));
    assert.equal((await save(store, volume)).kind, "full");
    await b.restart({ wipe: true });
  });
});
