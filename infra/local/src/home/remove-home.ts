import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { run } from "#host";
import { layoutOf } from "./layout.ts";

/** Removes a home that is down. On btrfs its nodes hold read-only subvolumes, which `rm` cannot empty. */
export async function removeHome(home: string): Promise<void> {
  const { nodes } = layoutOf(home).state;
  const subvolumes = ["-maxdepth", "5", "-type", "d", "-path", "*/btrfs/*/files", "-prune"];
  if (existsSync(nodes)) await run("find", [nodes, ...subvolumes, "-exec", "btrfs", "subvolume", "delete", "{}", "+"]);
  await rm(home, { recursive: true, force: true });
}
