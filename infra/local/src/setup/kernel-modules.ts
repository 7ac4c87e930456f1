import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { PaddockError } from "#errors";

export interface KernelModule {
  name: string;
  content: Buffer;
}

/** The wanted modules, each after those that it depends on. Ones that are built into the kernel are left out. */
export async function modulesInLoadOrder(modulesDir: string, wanted: string[]): Promise<KernelModule[]> {
  const paths = await readdir(modulesDir, { recursive: true });
  const files = new Map(paths.filter((path) => path.endsWith(".ko")).map((path) => [moduleName(path), path]));
  const builtInList = paths.find((path) => basename(path) === "modules.builtin");
  const builtIn = builtInList ? await readFile(join(modulesDir, builtInList), "utf8") : "";
  const seen = new Set(builtIn.split("\n").map(moduleName));
  const ordered: KernelModule[] = [];

  async function visit(name: string): Promise<void> {
    if (seen.has(name)) return;
    seen.add(name);
    const path = files.get(name);
    if (!path) throw new PaddockError("setup_failed", `Debian's kernel lacks the module ${name}; upgrade Paddock`);
    const content = await readFile(join(modulesDir, path));
    const dependencies = /\0depends=([^\0]*)/.exec(content.toString("latin1"))?.[1] ?? "";
    for (const dependency of dependencies.split(",").filter(Boolean)) await visit(moduleName(dependency));
    ordered.push({ name, content });
  }

  for (const name of wanted) await visit(name);
  return ordered;
}

function moduleName(path: string): string {
  return basename(path, ".ko").replaceAll("-", "_");
}
