// Installs Prometheus, with promtool.
import { findProgram, installPackages } from "../../infra/local/src/setup/index.ts";

await installPackages({ prometheus: () => findProgram("prometheus") && findProgram("promtool") }, console.error);
