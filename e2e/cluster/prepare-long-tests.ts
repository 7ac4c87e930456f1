import { findProgram, installPackages } from "../../infra/local/src/setup/index.ts";

await installPackages({ tcpdump: () => findProgram("tcpdump") }, console.error);
