import { conformanceSuite } from "./conformance/suite.ts";

describe("the QEMU driver", function () {
  conformanceSuite(this, "qemu");
});
