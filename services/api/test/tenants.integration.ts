import { httpWalk } from "./access/http-walk.ts";
import { rpcWalk } from "./access/rpc-walk.ts";
import { makeWorld } from "./access/world.ts";
import { type Rig, startRig } from "./rig/index.ts";
import { alertTests } from "./tenants/alerts.ts";
import { auditTests } from "./tenants/audit.ts";
import { ceilingTests } from "./tenants/ceilings.ts";
import { keyTests } from "./tenants/keys.ts";
import { quarantineTests } from "./tenants/quarantine.ts";
import { quotaTests } from "./tenants/quotas.ts";

describe("tenants", function () {
  this.timeout(180_000);
  const releases: (() => unknown)[] = [];
  const rig = {} as Rig;
  before(async () => void Object.assign(rig, await startRig(releases)));
  after(async () => {
    for (const release of releases.reverse()) await release();
  });

  describe("a walk of every route", () => {
    const world = {};
    before(async () => void Object.assign(world, await makeWorld(rig)));
    describe("in HTTP", () => httpWalk(rig, world));
    describe("in RPC", () => rpcWalk(rig, world));
  });
  describe("keys", () => keyTests(rig));
  describe("quotas", () => quotaTests(rig));
  describe("ceilings", () => ceilingTests(rig));
  describe("quarantine", () => quarantineTests(rig));
  describe("alerts", () => alertTests(rig));
  describe("the audit", () => auditTests(rig));
});
