import { useRig } from "./rig/index.ts";
import { bucketSuite } from "./suites/bucket.ts";
import { slowLinksSuite } from "./suites/slow-links.ts";

describe("the store on an S3 that others run", function () {
  this.timeout(300_000);
  const rig = useRig("s3", { PADDOCK_UPLOAD_IDLE_SECONDS: "600", PADDOCK_GRANT_SECONDS: "300" });
  describe("over a bad link", () => slowLinksSuite(rig));
  describe("with its credentials and permissions", () => bucketSuite(rig));
});
