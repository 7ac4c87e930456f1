import assert from "node:assert/strict";
import { mkdtemp, rm, truncate } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readVolumeRecord, writeFirstVolumeRecord } from "../../src/storage/volume-record.ts";

describe("a volume's record", () => {
  const record = {
    version: 1,
    sourceId: "snap-1",
    template: "base",
    lineage: ["snap-1"],
    memoryLineage: [],
    canDiff: true,
  };
  let slot;

  beforeEach(async () => {
    slot = await mkdtemp(join(tmpdir(), "paddock-volume-"));
    await writeFirstVolumeRecord(slot, record);
    assert.deepEqual(await readVolumeRecord(slot), record);
  });
  afterEach(() => rm(slot, { recursive: true }));

  for (const [name, spoil] of Object.entries({ emptied: truncate, taken: rm })) {
    it(`is still known when a power cut has ${name} its file`, async () => {
      await spoil(join(slot, "volume.json"));
      assert.deepEqual(await readVolumeRecord(slot), { ...record, canDiff: false });
    });
  }
});
