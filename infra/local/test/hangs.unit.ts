import assert from "node:assert/strict";
import { hangPatienceMs, hangSettings, readSettings } from "#service";
import { blameMs } from "../src/supervise/watch-for-hang.ts";

describe("the time that a silent program is blamed for", () => {
  const blame = (facts) => blameMs({ protocol: "http", hasEverAnswered: true, usedCpuMs: 0, roundMs: 5000, ...facts });

  it("is all of it if the program is stopped, even before its first answer", () => {
    for (const protocol of ["http", "nats", "postgres"]) {
      assert.equal(blame({ protocol, state: "stopped", hasEverAnswered: false }), 5000);
    }
  });

  it("is the CPU time that it got, and one round at most", () => {
    const spent = [0, 40, 4900, 90_000].map((usedCpuMs) => blame({ state: "runnable", usedCpuMs }));
    assert.deepEqual(spent, [0, 40, 4900, 5000]);
  });

  it("is none while it waits for a disk, or is a server that is still reading its data", () => {
    assert.equal(blame({ state: "in-io" }), 0);
    assert.equal(blame({ protocol: "nats", state: "runnable", usedCpuMs: 5000, hasEverAnswered: false }), 0);
  });

  it("is all of it if the program sleeps, unless it is Postgres", () => {
    const asleep = ["http", "nats", "postgres"].map((protocol) => blame({ protocol, state: "asleep" }));
    assert.deepEqual(asleep, [5000, 5000, 0]);
  });

  it("may reach a minute, or more on an emulated machine, and has no limit at 0", () => {
    const envs = [
      {},
      { PADDOCK_DEADLINE_SCALE: "10" },
      { PADDOCK_DEADLINE_SCALE: "0.1" },
      { PADDOCK_HANG_SECONDS: "0" },
    ];
    const limits = envs.map((env) => hangPatienceMs(readSettings(hangSettings, env)));
    assert.deepEqual(limits, [60_000, 600_000, 60_000, undefined]);
  });
});
