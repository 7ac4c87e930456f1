import { type Rig, startRig } from "./rig/index.ts";
import { auditLogTests } from "./subscribers/audit-log.ts";
import { natsUserTests } from "./subscribers/nats-users.ts";
import { streamTests } from "./subscribers/stream.ts";

describe("subscribers", function () {
  this.timeout(120_000);
  const releases: (() => unknown)[] = [];
  const rig = {} as Rig;
  before(async () => void Object.assign(rig, await startRig(releases)));
  after(async () => {
    for (const release of releases.reverse()) await release();
  });

  describe("the audit log", () => auditLogTests(rig));
  describe("the stream", () => streamTests(rig));
  // Last, because the stand-in node does not outlast the loss of NATS's data.
  describe("a NATS user", () => natsUserTests(rig));
});
