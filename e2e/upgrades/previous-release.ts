import { fileURLToPath } from "node:url";

/** The commit that this one must upgrade from. docs/upgrades.md says how to move it. */
export const PREVIOUS_COMMIT = "7c98611f4b0bfd0d51a62be13e92cd59a404c858";

export const PREVIOUS_DIR = fileURLToPath(
  new URL(`../../node_modules/.cache/paddock/release-${PREVIOUS_COMMIT.slice(0, 7)}`, import.meta.url),
);

/** It exists once prepare-tests.ts has built that commit. */
export const PREVIOUS_CLI = `${PREVIOUS_DIR}/dist/bin/paddock.mjs`;
