// Installs systemd-notify, and the Python that stands in for systemd's end of its socket.
import { findProgram, installPackages } from "../../../infra/local/src/setup/index.ts";

await installPackages(
  { systemd: () => findProgram("systemd-notify"), python3: () => findProgram("python3") },
  console.error,
);
