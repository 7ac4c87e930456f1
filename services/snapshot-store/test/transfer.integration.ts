import assert from "node:assert/strict";
import { readFile, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { newId } from "#service";
import { eventually } from "#testbed";
import { DISK_BYTES, gate, hashesOf, hashOf, MIB, save, signal, useRig } from "./rig/index.ts";
import { accessSuite } from "./suites/access.ts";
import { faultsSuite } from "./suites/faults.ts";
import { grantsSuite } from "./suites/grants.ts";

for (const backend of ["folder", "s3"] as const) {
  describe(`snapshots through the store's ${backend} back end`, function () {
    this.timeout(120_000);
    const rig = useRig(backend, { PADDOCK_UPLOAD_IDLE_SECONDS: "600" });
    const reads = () => rig.store.proxy.parts.filter(({ method }) => method === "GET");

    it("gives 100 volumes the template from one download, and keeps it sparse", async () => {
      const { store, a } = rig;
      const volumes = await Promise.all(Array.from({ length: 100 }, () => a.volume(store.template.digest)));
      assert.equal(reads().length, 1);
      assert.equal(new Set(volumes.map(({ diskPath }) => diskPath)).size, 100);
      assert.deepEqual(await hashesOf(volumes[99]), [await hashOf(store.template.diskPath)]);
      const { size, blocks } = await stat(volumes[0].diskPath);
      assert.equal(size, DISK_BYTES);
      assert.ok(blocks * 512 < 3 * MIB);
      await Promise.all(volumes.map((volume) => volume.remove()));
    });

    it("uploads only what changed, also for the child of a large parent", async () => {
      const { store, a, b } = rig;
      const parent = await save(store, await a.volume(store.template.digest), { mib: 12 });
      await a.upload(parent.id);
      const child = await save(store, await b.volume(parent.id), { atMib: 6, mib: 1 });
      await b.upload(child.id);
      assert.ok((await store.stored(parent.id)).mib > 24);
      const { baseId, mib } = await store.stored(child.id);
      assert.equal(baseId, parent.id);
      assert.ok(mib > 2 && mib < 2.1, `${mib} MiB`);
      assert.deepEqual(await hashesOf(await a.volume(child.id)), child.hashes);
    });

    it("goes back and forth between two nodes, and an empty one reads at most 8 objects", async () => {
      const { store, a, b } = rig;
      const bootVolume = await a.volume(store.template.digest);
      let last = await save(store, bootVolume, { bootedKey: "key" });
      const depths = [];
      for (let round = 0; round < 13; round++) {
        const node = round % 2 === 0 ? a : b;
        const volume = await node.volume(last.id);
        assert.deepEqual(await hashesOf(volume), last.hashes);
        const next = await save(store, volume, { atMib: 4 + round / 8 });
        await node.upload(next.id);
        await volume.remove();
        await store.release(last.id);
        last = next;
        depths.push((await store.stored(last.id)).depth);
      }
      assert.deepEqual(depths, [3, 4, 5, 6, 7, 8, 2, 3, 4, 5, 6, 7, 8]);
      await Promise.all([a.restart({ wipe: true }), b.restart({ wipe: true })]);
      store.proxy.parts.length = 0;
      assert.deepEqual(await hashesOf(await a.volume(last.id)), last.hashes);
      assert.equal(new Set(reads().map(({ objectId }) => objectId)).size, 8);
    });

    it("waits for an ancestor's upload in flight, and shares one transfer among callers", async () => {
      const { store, a } = rig;
      const volume = await a.volume(store.template.digest);
      const [first, second] = [await save(store, volume), await save(store, volume)];
      const { open, opened } = gate();
      store.proxy.hook = (request) => (request.method === "PUT" ? opened : false);
      const uploads = [first, second, second].map(({ id }) => a.upload(id));
      await eventually(() => store.proxy.parts.some(({ method }) => method === "PUT"));
      open();
      await Promise.all(uploads);
      assert.equal((await store.stored(second.id)).baseId, first.id);
      assert.equal(store.proxy.parts.filter(({ method }) => method === "PUT").length, 2);
    });

    it("has a snapshot that only another node holds uploaded on demand", async () => {
      const { store, a, b } = rig;
      const local = await save(store, await a.volume(store.template.digest));
      assert.equal(await store.stored(local.id), undefined);
      assert.deepEqual(await hashesOf(await b.volume(local.id)), local.hashes);
    });

    it("waits longer than its patience for a holder that must first upload an ancestor", async () => {
      const { store, a, b } = rig;
      const volume = await a.volume(store.template.digest);
      const [booted, local] = [await save(store, volume, { bootedKey: "slow" }), await save(store, volume)];
      await b.volume(store.template.digest);
      await b.restart({ env: { PADDOCK_STORE_PATIENCE_SECONDS: "2" } });
      const delay = sleep(3000);
      store.proxy.hook = (request) => (request.method === "PUT" ? delay : false);
      assert.deepEqual(await hashesOf(await b.volume(local.id)), local.hashes);
      assert.equal((await store.stored(local.id)).baseId, booted.id);
    });

    it("stores no memory with a disk, and takes the next difference from the last memory", async () => {
      const { store, a, b } = rig;
      const volume = await a.volume(store.template.digest);
      const first = await save(store, volume, { mib: 4 });
      const disk = await save(store, volume, { diskOnly: true });
      const second = await save(store, volume);
      assert.equal((await a.storage.status()).unstored, 3);
      await a.storage.uploadUnstored(signal);
      assert.equal((await a.storage.status()).unstored, 0);
      assert.deepEqual([first.kind, second.kind], ["full", "diff"]);
      assert.equal((await store.stored(second.id)).baseId, first.id);
      for (const { id, hashes } of [disk, second]) {
        assert.ok((await store.stored(id)).mib < 1);
        assert.deepEqual(await hashesOf(await b.volume(id)), hashes);
      }
      assert.equal((await save(store, await b.volume(disk.id))).kind, "full");
    });

    it("encrypts the parts, and keeps data keys out of events and wrapped in the database", async () => {
      const { store, a } = rig;
      const { id } = await save(store, await a.volume(store.template.digest));
      await a.upload(id);
      await store.place(id, "node-a");
      const { object } = await a.client.rpc.locate({ snapshotId: id });
      assert.equal(object?.key.length, 32);
      // Random data passes through zstd as it is.
      const plain = await readFile((await a.volume(id)).memory?.statePath ?? "");
      assert.ok(!(await store.objects.read(`${object.id}/0`)).includes(plain.subarray(100, 132)));
      const rows = await store.sql`select data from events union all select wrapped_key from store_objects`;
      assert.ok(rows.every(({ data }) => !data.includes(object.key)));
      const events = await store.sql`select type, tenant from events where stream = ${`snapshot/${id}`}`;
      assert.deepEqual([...events], [{ type: "snapshot_stored", tenant: "acme" }]);
    });

    it("refuses a snapshot that does not exist, and an id that is a path", async () => {
      await assert.rejects(rig.a.volume(newId("snap")), { code: "snapshot_not_found" });
      await assert.rejects(rig.a.volume("../volumes"), { code: "invalid_argument" });
      assert.deepEqual(await rig.a.list("volumes"), []);
    });

    faultsSuite(rig);
    grantsSuite(rig);
    if (backend === "folder") describe("what a node may read and write", () => accessSuite(rig));
  });
}
