// `npm test [-- TIER...]`: sets up, runs each tier, and ends with one line of totals.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { attempt, installAndBuild, paddock } from "./steps.mjs";

const TIERS = ["unit", "integration", "e2e", "long"];
const CONDA = resolve("node_modules/.cache/paddock/conda");

const tiers = process.argv.length > 2 ? process.argv.slice(2) : ["unit", "integration", "e2e"];
const totals = { passed: 0, failed: 0, skipped: 0 };
const files = ["libs", "services", "infra", "e2e"]
  .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
  .sort();

/** All that needs the network, which the tests do not have. */
function prepare() {
  if (!paddock("setup")) return false;
  const hasMicromamba = process.env.PATH.split(":").some((folder) => existsSync(join(folder, "micromamba")));
  if (hasMicromamba && !existsSync(join(CONDA, "bin/weed"))) {
    console.error("Installing SeaweedFS from conda-forge, for the S3 tests");
    rmSync(CONDA, { recursive: true, force: true });
    // If this fails, those tests are skipped and say so.
    attempt(["micromamba", "create", "--yes", "--quiet", "--prefix", CONDA, "--channel", "conda-forge", "seaweedfs"]);
  }
  process.env.PATH += `:${CONDA}/bin`;
  const names = ["prepare-tests.ts", ...(tiers.includes("long") ? ["prepare-long-tests.ts"] : [])];
  const own = files.filter((path) => names.includes(basename(path)));
  return own.every((path) => attempt([process.execPath, "--import", "tsx", path]));
}

function runTier(tier) {
  const tests = files.filter((path) => path.endsWith(`.${tier}.ts`));
  if (tests.length === 0) return;
  console.error(`\n== ${tier} tests`);
  const folder = mkdtempSync(join(tmpdir(), "paddock-counts-"));
  const path = join(folder, "counts.json");
  const reporter = ["--reporter", resolve("infra/local/scripts/reporter.cjs"), "--reporter-option", `counts=${path}`];
  const sealed = tier === "unit" ? [] : ["sh", "libs/testbed/sealed.sh"];
  const succeeded = attempt([...sealed, "node_modules/.bin/mocha", "--forbid-only", ...reporter, ...tests]);
  const counts = existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : { passed: 0, failed: 0, skipped: 0 };
  rmSync(folder, { recursive: true });
  // A run that crashed has failed, whatever it counted.
  if (!succeeded) counts.failed ||= 1;
  for (const key of Object.keys(totals)) totals[key] += counts[key];
}

if (!tiers.every((tier) => TIERS.includes(tier))) {
  console.error(`usage: npm test [-- ${TIERS.join("|")}...]`);
  process.exit(2);
}
if (installAndBuild()) {
  if (tiers.includes("unit")) runTier("unit");
  const sealed = tiers.filter((tier) => tier !== "unit");
  if (sealed.length === 0 || prepare()) sealed.forEach(runTier);
  else totals.failed++;
} else {
  totals.failed++;
}
// .ci/run adds its own checks, and prints the sum.
if (process.env.TEST_TOTALS_FILE) writeFileSync(process.env.TEST_TOTALS_FILE, `${Object.values(totals).join(" ")}\n`);
else console.log(`${totals.passed} passed, ${totals.failed} failed, ${totals.skipped} skipped`);
process.exitCode = totals.failed > 0 ? 1 : 0;
