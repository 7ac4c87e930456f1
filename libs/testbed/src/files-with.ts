import { spawnSync } from "node:child_process";

/** The files under `dir` that hold any of the texts. A file that goes while the search runs is passed over. */
export function filesWith(dir: string, texts: string[]): string[] {
  const patterns = texts.flatMap((text) => ["-e", text]);
  const { stdout, error } = spawnSync("grep", ["-rlasF", ...patterns, dir], {
    encoding: "utf8",
    env: { ...process.env, LC_ALL: "C" },
  });
  if (error) throw error;
  return stdout.split("\n").filter(Boolean);
}
