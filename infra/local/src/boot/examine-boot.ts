import { spawnSync } from "node:child_process";
import { layoutOf } from "../home/layout.ts";
import { isUp, readRun } from "../home/run-file.ts";
import { hasSystemd } from "../root/systemd-scopes.ts";
import { bootPathsOf, startsAtBoot } from "./boot-paths.ts";

/** `doctor`'s line on whether the home starts at boot, and on whether that has failed. */
export function examineBoot(home: string): ["ok" | "fail", string] {
  const layout = layoutOf(home);
  if (!hasSystemd()) return ["ok", "this machine has no systemd, so Paddock does not start at boot"];
  if (!startsAtBoot(layout)) return ["ok", "Paddock does not start at boot; `paddock up --at-boot` makes it"];
  const { unit } = bootPathsOf(layout);
  const { stdout } = spawnSync("systemctl", ["show", "--value", "--property=Result", unit], { encoding: "utf8" });
  return stdout?.trim() === "success" || isUp(readRun(layout))
    ? ["ok", `${unit} starts Paddock at boot`]
    : ["fail", `${unit} did not start Paddock; \`sudo journalctl --unit ${unit}\` says why`];
}
