import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { read, signal, startGuest } from "./start-guest.ts";

describe("a command whose reader has left", function () {
  this.timeout(300_000 * Number(process.env.PADDOCK_DEADLINE_SCALE ?? 1));
  let guest: Awaited<ReturnType<typeof startGuest>>;

  before(async () => {
    guest = await startGuest();
  });
  after(() => guest?.stop());

  it("waits for a minute that the guest is awake, and then drops its oldest output", async () => {
    const began = performance.now();
    for await (const _started of guest.start("head -c 10M /dev/zero", { id: "left" })) break;
    await guest.vm.pause(signal);
    await sleep(10_000);
    await guest.vm.resume(signal);
    await guest.client.setClock(signal);
    assert.equal((await guest.client.waitProcess("left", signal)).code, 0);
    assert.ok(performance.now() - began > 69_000);
    const { offsets, stdout } = await read(guest.client.attachProcess({ id: "left" }, signal));
    assert.deepEqual([offsets[0], stdout.length], [2 * 2 ** 20, 8 * 2 ** 20]);
  });
});
