// Installs E2B's published clients, each in a folder of its own.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findProgram, installPackages } from "../../infra/local/src/setup/index.ts";
import { CLIENTS_DIR, JS_CLIENTS, PYTHON_CLIENTS, PYTHON_DIR, whyNoNode22 } from "./clients.ts";

const run = (program: string, ...args: string[]) => execFileSync(program, args, { stdio: ["ignore", 2, 2] });
const pythonRuns = (code: string): boolean => spawnSync("python3", ["-c", code]).status === 0;

function once(dir: string, install: () => void): void {
  if (existsSync(join(dir, "done"))) return;
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(CLIENTS_DIR, { recursive: true });
  install();
  writeFileSync(join(dir, "done"), "");
}

for (const [version, packages] of Object.entries(JS_CLIENTS)) {
  const dir = join(CLIENTS_DIR, version);
  once(dir, () =>
    run("npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--loglevel=error", ...packages),
  );
}

if (whyNoNode22 && findProgram("micromamba")) {
  const dir = join(CLIENTS_DIR, "node");
  try {
    once(dir, () =>
      run("micromamba", "create", "--yes", "--quiet", "--prefix", dir, "--channel", "conda-forge", "nodejs=22"),
    );
  } catch {
    console.error("Node 22 could not be installed, so the tests that need it will be skipped");
  }
}

await installPackages({ "python3-venv": () => pythonRuns("import ensurepip") }, console.error);
if (pythonRuns("import sys; assert sys.version_info >= (3, 11)")) {
  once(PYTHON_DIR, () => {
    run("python3", "-m", "venv", PYTHON_DIR);
    run(join(PYTHON_DIR, "bin/pip"), "install", "--quiet", "--disable-pip-version-check", ...PYTHON_CLIENTS);
  });
}
