// Installs the programs that the examples in the docs call, and builds the tests' own image.
import { buildImage, findProgram, installPackages } from "../infra/local/src/setup/index.ts";
import { TOOLS_IMAGE } from "./egress/tools-image.ts";

await installPackages({ curl: () => findProgram("curl"), jq: () => findProgram("jq") }, console.error);
await buildImage(TOOLS_IMAGE, { progress: console.error });
