import { findProgram } from "./host-packages.ts";
import { runProgram } from "./run-program.ts";

export type AptAnswer =
  | { kind: "no-apt" }
  /** apt has not fetched its lists yet, as in a new container. */
  | { kind: "no-lists" }
  /** The upstream version of each package that apt would install. */
  | { kind: "candidates"; versions: Map<string, string> };

/** Asks apt's lists as they are. It needs no root and no network. */
export async function askApt(packages: string[]): Promise<AptAnswer> {
  if (!findProgram("apt-get")) return { kind: "no-apt" };
  const lists = await runProgram(["apt-get", "indextargets", "--format", "$(IDENTIFIER)", "Identifier: Packages"]);
  if (!/^Packages$/m.test(lists)) return { kind: "no-lists" };
  const versions = new Map<string, string>();
  let name = "";
  await runProgram(["apt-cache", "policy", ...packages], {
    onLine: (line) => {
      name = /^(\S+):$/.exec(line)?.[1] ?? name;
      const version = /^ +Candidate: (?:\d+:)?(\d+(?:\.\d+)*)/.exec(line)?.[1];
      if (version) versions.set(name, version);
    },
  });
  return { kind: "candidates", versions };
}
