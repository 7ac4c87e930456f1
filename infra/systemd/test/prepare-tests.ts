// Installs systemd-analyze.
import { findProgram, installPackages } from "../../local/src/setup/index.ts";

await installPackages({ systemd: () => findProgram("systemd-analyze") }, console.error);
