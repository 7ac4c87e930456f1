import assert from "node:assert/strict";
import { hostProblem } from "../src/host.ts";
import { givenIn, operatorSettings } from "../src/root/operator-settings.ts";
import { nextDelayMs } from "../src/supervise/keep-running.ts";

describe("the supervisor's rules", () => {
  it("tells a Mac and a user without root how to use another machine", () => {
    assert.match(hostProblem({ platform: "darwin", arch: "arm64", canBeRoot: true }), /macOS.*PADDOCK_URL/);
    assert.match(hostProblem({ platform: "linux", arch: "x64", canBeRoot: false }), /needs root.*PADDOCK_URL/);
    assert.equal(hostProblem({ platform: "linux", arch: "x64", canBeRoot: true }), undefined);
  });

  it("waits longer while a service dies young, and starts over once it has lived", () => {
    assert.deepEqual(
      [0, 100, 6400, 10_000].map((last) => nextDelayMs(last, 500)),
      [100, 200, 10_000, 10_000],
    );
    assert.equal(nextDelayMs(10_000, 60_000), 100);
  });

  it("passes on the operator's settings, but no client's key and no other service's secret", () => {
    const shared = { PADDOCK_LOG_LEVEL: "debug", OTEL_TRACES_EXPORTER: "otlp" };
    const s3 = { PADDOCK_S3_SECRET_ACCESS_KEY: "s" };
    const env = { ...shared, ...s3, PADDOCK_API_KEY: "k", PADDOCK_CLUSTER_SECRET: "c", AWS_SECRET_ACCESS_KEY: "a" };
    assert.deepEqual(operatorSettings(env, "node-manager"), shared);
    assert.deepEqual(operatorSettings(env, "snapshot-store"), { ...shared, ...s3 });
  });

  it("gives only the store a kept AWS profile, and takes none from a shell", () => {
    const profile = { AWS_PROFILE: "paddock" };
    assert.deepEqual(operatorSettings(profile, "snapshot-store"), profile);
    assert.deepEqual([operatorSettings(profile, "credential-manager"), givenIn(profile)], [{}, {}]);
  });
});
