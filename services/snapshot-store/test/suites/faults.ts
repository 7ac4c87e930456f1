import assert from "node:assert/strict";
import { newId } from "#service";
import { eventually } from "#testbed";
import { partWriter } from "../../../node-manager/src/storage/object-transfer.ts";
import { gate, hashesOf, type Rig, save, signal } from "../rig/index.ts";

const IMPATIENT = { env: { PADDOCK_STORE_PATIENCE_SECONDS: "1" } };

/** Faults on the way to the back end and in it. */
export function faultsSuite(rig: Rig) {
  const keysOf = async (objectId: string) => (await rig.store.objects.keys()).filter((key) => key.startsWith(objectId));
  const lastWritten = () => rig.store.proxy.parts.findLast(({ method }) => method === "PUT")?.objectId ?? "";

  /** A part that was in flight at the abort stays until its grant has run out, so that time is moved on. */
  async function isEmptied(objectId: string) {
    const empty = async () => (await keysOf(objectId)).length === 0;
    await eventually(empty, { timeoutMs: 5000 }).catch(async () => {
      await rig.store
        .sql`update store_objects set active_at = now() - interval '1 hour' where id = ${objectId} and state <> 'stored'`;
      await eventually(empty);
    });
  }

  /** Its object has two parts. */
  async function saveLarge() {
    const volume = await rig.a.volume(rig.store.template.digest);
    return { volume, ...(await save(rig.store, volume, { mib: 5 })) };
  }

  it("repeats a part that is cut, in both directions", async () => {
    const { store, a, b } = rig;
    const { id, hashes } = await saveLarge();
    const cut = new Set<string>();
    store.proxy.hook = (request, response) => {
      if (!request.url?.includes("/1?") || cut.has(request.method ?? "")) return false;
      cut.add(request.method ?? "");
      if (request.method === "PUT") request.once("data", () => response.destroy());
      else response.writeHead(200, { "content-length": 1000 }).write("half", () => response.destroy());
      return true;
    };
    await a.upload(id);
    assert.deepEqual(await hashesOf(await b.volume(id)), hashes);
    assert.deepEqual([...cut], ["PUT", "GET"]);
  });

  for (const [name, fault] of [
    ["is cut for good", (response) => response.destroy()],
    ["gets no answer", () => {}],
  ] as [string, (response: { destroy(): void }) => void][]) {
    it(`fails an upload that ${name}, leaves nothing in the store, and can try again`, async () => {
      const { store, a, b } = rig;
      const { id, hashes } = await saveLarge();
      await a.restart(IMPATIENT);
      store.proxy.hook = (request, response) => {
        if (!request.url?.includes("/1?")) return false;
        fault(response);
        return true;
      };
      await assert.rejects(a.upload(id), { code: "store_unavailable" });
      assert.equal(await store.stored(id), undefined);
      for (const row of await store.sql`select id from store_objects where snapshot_id = ${id}`)
        await isEmptied(row.id);
      store.proxy.hook = undefined;
      await a.restart();
      assert.deepEqual(await hashesOf(await b.volume(id)), hashes);
    });
  }

  it("gives up an upload when its snapshot is deleted in the middle", async () => {
    const { store, a } = rig;
    const { id } = await saveLarge();
    store.proxy.hook = async (request) => void (request.method === "PUT" && (await store.release(id)));
    await assert.rejects(a.upload(id), { code: "snapshot_not_found" });
    await isEmptied(lastWritten());
  });

  it("goes on with a download when one of its two callers leaves", async () => {
    const { store, a, b } = rig;
    const { id, hashes } = await saveLarge();
    await a.upload(id);
    const [asked, answered] = [gate(), gate()];
    store.proxy.hook = (request) => {
      if (!request.url?.includes("/1?")) return false;
      asked.open();
      return answered.opened;
    };
    const leaving = new AbortController();
    await rig.store.place(id, "node-b");
    const left = b.storage.createVolume({ id: newId("vol"), snapshotId: id, signal: leaving.signal });
    const staying = b.volume(id);
    await asked.opened;
    leaving.abort();
    await assert.rejects(left, { code: "canceled" });
    answered.open();
    assert.deepEqual(await hashesOf(await staying), hashes);
    assert.equal((await b.list("volumes")).length, 1);
  });

  it("finds a changed, shortened, swapped or missing part, and keeps nothing of the snapshot", async () => {
    const { store, a, b } = rig;
    const { id, hashes } = await saveLarge();
    await a.upload(id);
    const { objectId } = await store.stored(id);
    const key = `${objectId}/1`;
    const good = await store.objects.read(key);
    const flipped = Buffer.from(good);
    flipped[1000] ^= 1;
    for (const bad of [flipped, good.subarray(0, -1), await store.objects.read(`${objectId}/0`), undefined]) {
      await (bad ? store.objects.write(key, bad) : store.objects.remove(key));
      await assert.rejects(b.volume(id), { code: "snapshot_damaged", message: new RegExp(id) });
      assert.deepEqual([...(await b.list("incoming")), ...(await b.list("volumes"))], []);
      assert.ok(!(await b.list("snapshots")).includes(id));
    }
    await store.objects.write(key, good);
    assert.deepEqual(await hashesOf(await b.volume(id)), hashes);
  });

  it("builds on no object that the back end has lost", async () => {
    const { store, a, b } = rig;
    const lost = await saveLarge();
    await a.upload(lost.id);
    await store.objects.remove(`${(await store.stored(lost.id)).objectId}/0`);
    const next = await save(store, lost.volume);
    await a.upload(next.id);
    assert.equal((await store.stored(next.id)).baseId, store.template.digest);
    assert.deepEqual(await hashesOf(await b.volume(next.id)), next.hashes);
  });

  it("deletes a part that arrives after its upload was aborted", async () => {
    const { store, a } = rig;
    await store.hold("snap-late");
    const objectId = (await a.client.rpc.beginUpload({ snapshotId: "snap-late" })).object?.id ?? "";
    const { url } = await a.client.rpc.grant({ objectId, write: true });
    await a.client.rpc.abortUpload({ objectId });
    await eventually(
      async () => (await store.sql`select state from store_objects where id = ${objectId}`)[0].state === "deleted",
    );
    assert.ok((await fetch(new URL(url, store.url), { method: "PUT", body: "late" })).ok);
    await store.sql`update store_objects set active_at = now() - interval '1 hour' where id = ${objectId}`;
    await eventually(async () => (await keysOf(objectId)).length === 0);
  });

  it("pins an upload's base, and aborts the upload once it is abandoned", async () => {
    const { store, a } = rig;
    const [base, control] = [await saveLarge(), await saveLarge()];
    await Promise.all([a.upload(base.id), a.upload(control.id)]);
    await store.hold("snap-abandoned");
    const { object } = await a.client.rpc.beginUpload({ snapshotId: "snap-abandoned", ancestorIds: [base.id] });
    const write = partWriter({ store: a.client, objectId: object?.id ?? "", signal, onProgress() {} });
    const put = () => write(0, Buffer.from("part"));
    await store.release(base.id, control.id);
    await eventually(async () => {
      await put();
      return !(await store.stored(control.id));
    });
    assert.ok(await store.stored(base.id));
    assert.equal((await keysOf(object?.id ?? "")).length, 1);

    await store.sql`update store_objects set active_at = now() - interval '1 hour' where id = ${object?.id ?? ""}`;
    await eventually(async () => !(await store.stored(base.id)) && (await keysOf(object?.id ?? "")).length === 0);
    await assert.rejects(put(), { code: "permission_denied" });
  });
}
