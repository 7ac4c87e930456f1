import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { skip } from "#testbed";
import { createVmmDriver, readHostCpu } from "#vmm";
import { exchangeChannel } from "../src/firecracker/api.ts";
import { conformanceSuite } from "./conformance/suite.ts";

describe("the Firecracker driver", function () {
  const calls = new Set<string>();
  const record = (exchanges: unknown) => calls.add(JSON.stringify(exchanges));

  before(async function () {
    if (!process.env.PADDOCK_FIRECRACKER) skip(this, "PADDOCK_FIRECRACKER and PADDOCK_JAILER name no programs");
    if (!(await readHostCpu()).virtualisation) skip(this, 'there is no KVM here; use "npm run test:firecracker"');
    exchangeChannel.subscribe(record);
  });

  const shared = conformanceSuite(this, "firecracker");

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
