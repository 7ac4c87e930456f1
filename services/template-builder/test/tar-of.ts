import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";

/** A text is a file, a name that ends with "/" is a folder, and `linkname` makes a symbolic link. */
export type Tree = Record<string, string | { content?: Buffer; mode?: number; linkname?: string; type?: "link" }>;

export function tarOf(tree: Tree): Promise<Buffer> {
  const tar = pack();
  for (const [name, given] of Object.entries(tree)) {
    const { content, ...header } = typeof given === "string" ? { content: Buffer.from(given) } : given;
    const type = "linkname" in header ? "symlink" : name.endsWith("/") ? "directory" : "file";
    tar.entry({ name, type, mtime: new Date(0), ...header }, content ?? Buffer.of());
  }
  tar.finalize();
  return buffer(tar);
}
