// Builds the previous release from git's history, once, and runs its own set-up.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { PREVIOUS_DIR as cwd, PREVIOUS_CLI, PREVIOUS_COMMIT } from "./previous-release.ts";

if (!existsSync(PREVIOUS_CLI)) {
  const archive = spawnSync("git", ["archive", PREVIOUS_COMMIT], { maxBuffer: 2 ** 28 });
  if (archive.status === 0) {
    rmSync(cwd, { recursive: true, force: true });
    mkdirSync(cwd, { recursive: true });
    execFileSync("tar", ["--extract"], { cwd, input: archive.stdout });
    execFileSync("npm", ["ci", "--include=dev", "--no-audit", "--no-fund"], { cwd, stdio: "inherit" });
  }
}
if (existsSync(PREVIOUS_CLI)) execFileSync(process.execPath, [PREVIOUS_CLI, "setup"], { stdio: "inherit" });
