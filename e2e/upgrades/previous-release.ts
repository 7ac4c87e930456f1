import { fileURLToPath } from "node:url";

/** The commit that this one must upgrade from. docs/upgrades.md says how to move it. */
export const PREVIOUS_COMMIT = "e4e18ce9d29e6b83f99740c022af415f10d59356";

export const PREVIOUS_DIR = fileURLToPath(
  new URL(`../../node_modules/.cache/paddock/release-${PREVIOUS_COMMIT.slice(0, 7)}`, import.meta.url),
);

/** It exists once prepare-long-tests.ts has built that commit. */
export const PREVIOUS_CLI = `${PREVIOUS_DIR}/dist/bin/paddock.mjs`;
