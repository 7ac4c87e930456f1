import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { skip } from "#testbed";
import { readHostCpu } from "#vmm";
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

  after(async () => {
    exchangeChannel.unsubscribe(record);
    if (!process.env.PADDOCK_RECORD || !shared.lab) return;
    const path = join(import.meta.dirname, "recordings", `firecracker-${shared.lab.driver.info.version}.jsonl`);
    await writeFile(path, [...calls].map((call) => `${call}\n`).join(""));
  });
});
