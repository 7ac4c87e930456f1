import { eventually, skip, whyNoS3 } from "#testbed";
import { type Node, startNode } from "./node.ts";
import { type Store, startStore } from "./store.ts";

export * from "./node.ts";
export * from "./store.ts";

export interface Rig {
  store: Store;
  a: Node;
  b: Node;
  releases: (() => unknown)[];
}

/** One store and two nodes for a suite. Each test starts with nothing held and no volume. */
export function useRig(backend: "folder" | "s3", settings: Record<string, string> = {}): Rig {
  const rig = { releases: [] } as unknown as Rig;
  before(async function () {
    this.timeout(120_000);
    const reason = backend === "s3" && whyNoS3();
    if (reason) skip(this, reason);
    rig.store = await startStore(backend, rig.releases, settings);
    rig.a = await startNode(rig.store, "node-a", rig.releases);
    rig.b = await startNode(rig.store, "node-b", rig.releases);
  });
  afterEach(async () => {
    rig.store.proxy.hook = undefined;
    rig.store.proxy.shape = undefined;
    for (const node of [rig.a, rig.b]) {
      await node.restart();
      for (const volume of await node.storage.adoptVolumes()) await volume.remove();
    }
    await rig.store.sql`update store_objects set state = 'garbage' where state = 'open' and node_id <> ''`;
    await rig.store.sql`delete from snapshot_holds`;
    await eventually(async () => (await rig.store.sql`select from stored_snapshots where tenant <> ''`).length === 0);
    rig.store.proxy.parts.length = 0;
  });
  after(async function () {
    this.timeout(120_000);
    for (const release of rig.releases.toReversed()) await release();
  });
  return rig;
}

export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
