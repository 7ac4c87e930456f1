import { bodyTests } from "./bad-input/bodies.ts";
import { readerTests } from "./bad-input/readers.ts";
import { valueTests } from "./bad-input/values.ts";
import { type Rig, startRig } from "./rig/index.ts";

describe("bad input", function () {
  this.timeout(120_000);
  const releases: (() => unknown)[] = [];
  const rig = {} as Rig;
  before(async () => void Object.assign(rig, await startRig(releases)));
  after(async () => {
    for (const release of releases.reverse()) await release();
  });

  describe("in a value", () => valueTests(rig));
  describe("in a body", () => bodyTests(rig));
  describe("in a flood of calls", () => readerTests(rig));
});
