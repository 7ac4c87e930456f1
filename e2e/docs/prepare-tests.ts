// Installs what the Python example in docs/api.md tells its reader to install.
import { execFileSync, spawnSync } from "node:child_process";
import { installPackages } from "../../infra/local/src/setup/index.ts";
import { PYTHON_ENV } from "./desk.ts";

const imports = (python: string, module: string) => spawnSync(python, ["-c", `import ${module}`]).status === 0;

if (!imports(`${PYTHON_ENV}/bin/python3`, "grpc_tools")) {
  await installPackages({ "python3-venv": () => imports("/usr/bin/python3", "ensurepip") }, console.error);
  execFileSync("/usr/bin/python3", ["-m", "venv", "--clear", PYTHON_ENV], { stdio: "inherit" });
  const packages = ["--only-binary", ":all:", "grpcio-tools>=1.60,<2"];
  execFileSync(`${PYTHON_ENV}/bin/pip`, ["install", "--quiet", ...packages], { stdio: "inherit" });
}
