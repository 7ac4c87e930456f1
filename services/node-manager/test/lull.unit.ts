import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Lull } from "../src/machines/lull.ts";

describe("a wait for a lull", () => {
  const { signal } = new AbortController();

  it("ends after the work that began meanwhile, even if that fails", async () => {
    const [lull, order] = [new Lull(), []];
    const waited = lull.wait({ quietMs: 5, atMostMs: 60_000, signal }).then(() => order.push("lull"));
    await lull.during(() => sleep(50).then(() => assert.fail())).catch(() => order.push("work"));
    await waited;
    assert.deepEqual(order, ["work", "lull"]);
  });

  it("ends although the work never does", async () => {
    const lull = new Lull();
    void lull.during(() => new Promise(() => {}));
    assert.equal(
      await Promise.race([lull.wait({ quietMs: 5, atMostMs: 20, signal }), sleep(10_000, "stuck")]),
      undefined,
    );
  });
});
