import assert from "node:assert/strict";
import { ownStoreSettings } from "../src/backup/restored-store.ts";

const S3 = { PADDOCK_S3_BUCKET: "snapshots" };
const FOLDER = { PADDOCK_STORE_DIR: "/srv/store" };
const [WHOLE, BARE] = [{ hasSnapshots: true }, { hasSnapshots: false }];

describe("the store of a restored home", () => {
  it("is a new place inside the backup's, and no deeper after another restore", () => {
    const first = ownStoreSettings(S3, {}, WHOLE);
    const second = ownStoreSettings({ ...S3, ...first }, {}, WHOLE);
    for (const { PADDOCK_S3_PREFIX } of [first, second]) assert.match(PADDOCK_S3_PREFIX, /^paddock\/restored-\w+\/$/);
    assert.notDeepEqual(first, second);
    assert.match(ownStoreSettings(FOLDER, {}, WHOLE).PADDOCK_STORE_DIR, /^\/srv\/store\/restored-\w+$/);
  });

  it("is a new place also if the operator repeats the bucket's name", () => {
    assert.match(ownStoreSettings(S3, S3, WHOLE).PADDOCK_S3_PREFIX, /restored-/);
  });

  it("stays where the operator says, or inside the home", () => {
    for (const kind of [WHOLE, BARE]) {
      assert.deepEqual(ownStoreSettings({}, {}, kind), {});
      assert.deepEqual(ownStoreSettings(S3, { PADDOCK_S3_PREFIX: "paddock/" }, kind), {});
      assert.deepEqual(ownStoreSettings(S3, { PADDOCK_S3_BUCKET: "copy" }, kind), {});
      assert.deepEqual(ownStoreSettings(FOLDER, FOLDER, kind), {});
    }
  });

  it("must be named for a backup that has no snapshots", () => {
    assert.throws(() => ownStoreSettings(S3, {}, BARE), { code: "invalid_argument", message: /_PREFIX=paddock\// });
    assert.throws(() => ownStoreSettings(FOLDER, {}, BARE), { message: /PADDOCK_STORE_DIR=\/srv\/store/ });
  });
});
