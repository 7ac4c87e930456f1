// Installs a registry, and the one program of the tests' images.
import { spawnSync } from "node:child_process";
import { findProgram, installPackages } from "../../infra/local/src/setup/index.ts";

const hasStaticBusybox = (): unknown =>
  findProgram("busybox") && spawnSync("ldd", [findProgram("busybox")]).status !== 0;
await installPackages(
  { "docker-registry": () => findProgram("docker-registry"), "busybox-static": hasStaticBusybox },
  console.error,
);
