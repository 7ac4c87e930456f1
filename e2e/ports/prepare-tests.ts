// Installs the terminal that `paddock shell` is tested in.
import { findProgram, installPackages } from "../../infra/local/src/setup/index.ts";

await installPackages({ tmux: () => findProgram("tmux") }, console.error);
