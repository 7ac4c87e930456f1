import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { readlinkSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { buildSync } from "esbuild";
import { createNamespace } from "#host";
import { ownAddresses } from "#service";

describe("while the main thread is in another network namespace", () => {
  it("the machine's own addresses are still read", async () => {
    const namespace = createNamespace();
    const [addresses, control] = namespace.enter(() => {
      const reads = [ownAddresses(), readFile("/proc/net/fib_trie", "utf8")];
      execFileSync("sleep", ["1"]);
      return reads;
    });
    namespace.close();
    assert.doesNotMatch(await control, /127\.0\.0\.1/);
    assert.ok((await addresses).includes("127.0.0.1"));
  });

  it("the thread pool stays outside, even if it is first used there", () => {
    const contents = `
      import { readlink } from "node:fs/promises";
      import { createNamespace } from "#host";
      console.log(await createNamespace().enter(() => readlink("/proc/thread-self/ns/net")));`;
    const options = { bundle: true, platform: "node", format: "esm", write: false };
    const input = buildSync({ ...options, stdin: { contents, resolveDir: "." } }).outputFiles[0].text;
    const seen = execFileSync(process.execPath, ["--input-type=module"], { input, encoding: "utf8" });
    assert.equal(seen.trim(), readlinkSync("/proc/self/ns/net"));
  });

  it("no library or service reads a path that follows the main thread", () => {
    const pattern = "[\"'`]/proc/(net|self/(ns/)?net)\\b";
    const search = spawnSync("grep", ["-rlE", pattern, "--include=*.ts", "--exclude-dir=test", "libs", "services"]);
    assert.deepEqual([search.status, String(search.stdout)], [1, ""]);
  });
});
