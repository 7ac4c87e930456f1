import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { guestLink } from "#host";
import { skip, testVmm } from "#testbed";
import { createVmmDriver, type Vm } from "#vmm";
import { ensureVmm } from "../../../infra/local/src/setup/index.ts";
import { exchangeChannel } from "../src/firecracker/api.ts";
import { sh } from "./conformance/lab.ts";
import { conformanceSuite } from "./conformance/suite.ts";

/** From the first byte to the last, as the host's end of the tap gets them. */
async function secondsToSend(vm: Vm, mib: number) {
  const server = createServer();
  await once(
    vm.namespace.enter(() => server.listen(0)),
    "listening",
  );
  const received = once(server, "connection").then(async ([socket]) => {
    const start = performance.now();
    assert.equal((await buffer(socket)).length, mib * 2 ** 20);
    return (performance.now() - start) / 1000;
  });
  const line = `bash -c 'dd if=/dev/zero bs=1M count=${mib} >/dev/tcp/${guestLink.hostAddress}/${server.address().port}'`;
  const [seconds] = await Promise.all([received, sh(vm, line)]).finally(() => server.close());
  return seconds;
}

describe("the Firecracker driver", function () {
  const calls = new Set<string>();
  const record = (exchanges: unknown) => calls.add(JSON.stringify(exchanges));

  before(async function () {
    if (testVmm() !== "firecracker") skip(this, 'the tests run on QEMU here; use "npm run test:firecracker"');
    Object.assign(process.env, (await ensureVmm({ download: false })).env);
    exchangeChannel.subscribe(record);
  });

  const shared = conformanceSuite(this, "firecracker");

  it("offers a guest no flush when fsync is turned off", async () => {
    const { lab } = shared;
    const vm = await lab.start(
      "boot",
      lab.base,
      await createVmmDriver(lab.optionsWith({ PADDOCK_DISK_FSYNC: "false" })),
    );
    assert.equal(await sh(vm, "cat /sys/block/vda/queue/write_cache"), "write through");
    assert.notEqual(vm.info.bootSettings, lab.driver.info.bootSettings);
  });

  it("holds a restored guest's network to this node's limit", async () => {
    const { lab, booted } = shared;
    const limited = await createVmmDriver(lab.optionsWith({ PADDOCK_NETWORK_MIB_PER_SECOND: 0.125 }));
    const seconds = [];
    for (const driver of [limited, lab.driver])
      seconds.push(await secondsToSend(await lab.start("restore", booted, driver), 3));
    assert.ok(seconds[0] > 20 && seconds[1] < 20, `3 MiB took ${seconds.join(" s, and by default ")} s`);
  });

  it("refuses a build that runs without a seccomp filter", async () => {
    const { lab, booted } = shared;
    const jailer = join(lab.dir, "jailer");
    await writeFile(
      jailer,
      `#!/bin/sh\n[ $# = 1 ] || set -- "$@" --no-seccomp\nexec '${process.env.PADDOCK_JAILER}' "$@"`,
      { mode: 0o755 },
    );
    const driver = await createVmmDriver(
      lab.optionsWith({ PADDOCK_JAILER: jailer, PADDOCK_SECCOMP_FILTER: undefined }),
    );
    await assert.rejects(driver.restore(await lab.plan(booted)), { code: "unsupported_host", message: /no seccomp/ });
  });

  after(async () => {
    exchangeChannel.unsubscribe(record);
    if (!process.env.PADDOCK_RECORD || !shared.lab) return;
    const path = join(import.meta.dirname, "recordings", `firecracker-${shared.lab.driver.info.version}.jsonl`);
    await writeFile(path, [...calls].map((call) => `${call}\n`).join(""));
  });
});
