import assert from "node:assert/strict";
import { cp, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beginGeneration, openState } from "#state";
import { MARKER_PREFIX } from "../src/catalogue/claim-backend.ts";
import { hashesOf, type Rig, save, startNode, startStore } from "./rig/index.ts";

describe("the store and a back end that may not be its own", function () {
  this.timeout(120_000);
  const releases: Rig["releases"] = [];
  let store: Rig["store"];
  let saved: Awaited<ReturnType<typeof save>>;
  let current: string;
  const refusal = /is not this installation's snapshot store: it lacks \d of the 2 newest objects.*PADDOCK_STORE_DIR/;
  const startOn = (dir: string) => store.start({ PADDOCK_STORE_DIR: dir });

  async function copy(name: string, leftOut = "nothing") {
    const dir = join(store.dir, name);
    await cp(current, dir, { recursive: true, filter: (path) => !new RegExp(leftOut).test(path) });
    return dir;
  }

  before(async () => {
    store = await startStore("folder", releases);
    current = store.objectsDir;
    await copy("stale");
    await store.start();
    const node = await startNode(store, "node-a", releases);
    saved = await save(store, await node.volume(store.template.digest));
    await node.upload(saved.id);
  });
  after(async () => {
    for (const release of releases.toReversed()) await release();
  });

  it("refuses an empty folder and an earlier copy, and writes nothing to them", async () => {
    await assert.rejects(startOn(join(store.dir, "empty")), refusal);
    assert.deepEqual(await readdir(join(store.dir, "empty")), []);
    await assert.rejects(startOn(join(store.dir, "stale")), refusal);
  });

  it("adopts the back end of a database that has no identity yet only if the objects are there", async () => {
    await store.sql`delete from store_identity`;
    await assert.rejects(startOn(join(store.dir, "stale")), refusal);
    current = await copy("moved", MARKER_PREFIX);
    await startOn(current);
    const node = await startNode(store, "node-b", releases);
    await store.place(saved.id, "node-b");
    assert.deepEqual(await hashesOf(await node.volume(saved.id)), saved.hashes);
  });

  it("goes on without lost objects once the operator has made the file that its error names", async () => {
    const dir = await copy("damaged", `${MARKER_PREFIX}|${(await store.stored(saved.id)).objectId}`);
    const message = await startOn(dir).then(assert.fail, String);
    const path = /put any text in (\S+)/.exec(message)?.[1] ?? "";
    await mkdir(join(path, ".."));
    await writeFile(path, "accepted");
    await startOn(dir);
    current = dir;
  });

  it("takes a new back end after a restore whose backup lacked a snapshot, but not an empty one", async () => {
    await store.stop();
    const state = await openState({ databaseUrl: store.env.PADDOCK_DATABASE_URL });
    await beginGeneration(state).finally(state.close);
    const dir = await copy("restored", MARKER_PREFIX);
    await rm(current, { recursive: true });
    await assert.rejects(startOn(current), refusal);
    await startOn(dir);
  });
});
