import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { hashesOf, save, useRig } from "./rig/index.ts";

const DELAY_MS = 2000;
/** Eight parts. */
const MIB = 63;

// It prints the figures of docs/storage.md, and judges only that the snapshots arrive whole.
describe("a transfer through a proxy that delays each request for a part", function () {
  this.timeout(600_000);
  const rig = useRig("s3", { PADDOCK_UPLOAD_IDLE_SECONDS: "600", PADDOCK_GRANT_SECONDS: "300" });

  async function timeWith(partsAtOnce: number) {
    const { store, a, b } = rig;
    await Promise.all([a, b].map((node) => node.restart({ env: { PADDOCK_PARTS_AT_ONCE: String(partsAtOnce) } })));
    const { id, hashes } = await save(store, await a.volume(store.template.digest), { mib: MIB, diskOnly: true });
    await b.volume(store.template.digest);
    store.proxy.hook = ({ url }) => /\/obj-\w+\/\d+\?/.test(url ?? "") && sleep(DELAY_MS);
    const startMs = performance.now();
    await a.upload(id);
    const uploadedMs = performance.now();
    const volume = await b.volume(id);
    const times = { upload: uploadedMs - startMs, download: performance.now() - uploadedMs };
    assert.deepEqual(await hashesOf(volume), hashes);
    return times;
  }

  it("arrives whole with one part in flight and with four", async () => {
    const [one, four] = [await timeWith(1), await timeWith(4)];
    for (const way of ["upload", "download"] as const) {
      const [slow, fast] = [one[way], four[way]].map((ms) => (ms / 1000).toFixed(1));
      console.log(`      ${way}: ${slow} s with one, ${fast} s with four, ratio ${(one[way] / four[way]).toFixed(1)}`);
    }
  });
});
