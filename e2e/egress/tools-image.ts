import type { ImageRecipe } from "../../infra/local/src/setup/index.ts";

/** Debian 13 has Python 3.13, which verifies certificates strictly. */
export const TOOLS_IMAGE: ImageRecipe = {
  name: "test-tools",
  suite: "trixie",
  packages: ["ca-certificates", "curl", "git", "nodejs", "npm", "openssl", "python3-pip", "python3-requests"],
};
