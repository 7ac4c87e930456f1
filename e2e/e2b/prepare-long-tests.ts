// Downloads the code interpreter's packages, which interpreter.long.ts serves from the fixture internet.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import "./prepare-tests.ts";
import { PYTHON_DIR, WHEELS_DIR } from "./clients.ts";

const pip = join(PYTHON_DIR, "bin/pip");
const platforms = ["manylinux_2_28_x86_64", "manylinux2014_x86_64"].flatMap((name) => ["--platform", name]);
const list = "services/api/src/e2b/interpreter/code-interpreter/requirements.txt";
const flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11", ...platforms];
if (existsSync(pip)) execFileSync(pip, ["download", ...flags, "--dest", WHEELS_DIR, "-r", list], { stdio: "inherit" });
