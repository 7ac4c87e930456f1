import assert from "node:assert/strict";
import { chooseSize, growthLimitOf, MIB } from "../../src/storage/loop-size.ts";

describe("the size of a node's loop file", () => {
  const GIB = 1024 * MIB;
  const view = { sizeBytes: 10 * GIB, freeBytes: 4 * GIB, spareBelowBytes: 100 * GIB, promisedBytes: 0, nodeCount: 1 };

  it("stays while it has about 4 GiB free, beside what saves and downloads are promised", () => {
    assert.equal(chooseSize({ ...view, freeBytes: 3.5 * GIB }), undefined);
    assert.equal(chooseSize({ ...view, freeBytes: 2 * GIB }), 12 * GIB);
    assert.equal(chooseSize({ ...view, promisedBytes: 8 * GIB }), 18 * GIB);
    assert.equal(chooseSize({ ...view, freeBytes: 9 * GIB }), 5 * GIB);
  });

  it("grows neither past the operator's limit nor into the reserve", () => {
    assert.equal(chooseSize({ ...view, freeBytes: 0, limitBytes: 11 * GIB }), 11 * GIB);
    assert.equal(chooseSize({ ...view, freeBytes: 0, limitBytes: 99 * GIB, spareBelowBytes: 0 }), undefined);
  });

  it("promises several nodes 80% of the disk between them", () => {
    const each = growthLimitOf({ ...view, sizeBytes: 0, nodeCount: 4 });
    assert.equal(each, 20 * GIB);
    assert.equal(growthLimitOf({ ...view, sizeBytes: each, spareBelowBytes: 20 * GIB, nodeCount: 4 }), 0);
  });
});
