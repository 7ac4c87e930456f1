// The tests of set-up build the agent with no network. `.ci/run` reads the path, for the agent's own tests.
import { ensureGo } from "../src/setup/index.ts";

console.log(await ensureGo({ progress: console.error }));
