// Builds the image of network-tools.long.ts.
import { buildImage } from "../../infra/local/src/setup/index.ts";
import { TOOLS_IMAGE } from "./tools-image.ts";

await buildImage(TOOLS_IMAGE, { progress: console.error });
