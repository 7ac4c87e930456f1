import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { downloadGo, findGo } from "../src/setup/go-toolchain.ts";

const MODULE = "golang.org/toolchain";
const VERSION = "v0.0.1-go1.99.0.linux-amd64";
// Python's zipfile packed a toolchain of three small files, and `go mod download` gave its hash.
const ZIP = Buffer.from(
  [
    "UEsDBBQAAAAAAAAAIQBNZcwrCwAAAAsAAAA8AAAAZ29sYW5nLm9yZy90b29sY2hhaW5AdjAuMC4xLWdvMS45OS4wLmxpbnV4LWFtZDY0L3Ny",
    "Yy9fZ28ubW9kbW9kdWxlIHN0ZApQSwMEFAAAAAgAAAAhANaONeEaAAAAGAAAADcAAABnb2xhbmcub3JnL3Rvb2xjaGFpbkB2MC4wLjEtZ28x",
    "Ljk5LjAubGludXgtYW1kNjQvYmluL2dvU1bUT8rM0y/O4EpNzshXSM831LO01DPgAgBQSwMEFAAAAAgAAAAhAAAAAAACAAAAAAAAADYAAABn",
    "b2xhbmcub3JnL3Rvb2xjaGFpbkB2MC4wLjEtZ28xLjk5LjAubGludXgtYW1kNjQvZW1wdHkDAFBLAQIUAxQAAAAAAAAAIQBNZcwrCwAAAAsA",
    "AAA8AAAAAAAAAAAAAACAAQAAAABnb2xhbmcub3JnL3Rvb2xjaGFpbkB2MC4wLjEtZ28xLjk5LjAubGludXgtYW1kNjQvc3JjL19nby5tb2RQ",
    "SwECFAMUAAAACAAAACEA1o414RoAAAAYAAAANwAAAAAAAAAAAAAAgAFlAAAAZ29sYW5nLm9yZy90b29sY2hhaW5AdjAuMC4xLWdvMS45OS4w",
    "LmxpbnV4LWFtZDY0L2Jpbi9nb1BLAQIUAxQAAAAIAAAAIQAAAAAAAgAAAAAAAAA2AAAAAAAAAAAAAACAAdQAAABnb2xhbmcub3JnL3Rvb2xj",
    "aGFpbkB2MC4wLjEtZ28xLjk5LjAubGludXgtYW1kNjQvZW1wdHlQSwUGAAAAAAMAAwAzAQAAKgEAAAAA",
  ].join(""),
  "base64",
);
const RELEASE = { version: "1.99.0", hash: "h1:rYVn7hpyhs8r3TAqr+AmsvfuxTZwsIP5OucjWIQJVT4=" };
const quiet = () => {};

describe("the Go that builds the agent", function () {
  this.timeout(600_000);
  const environment = { ...process.env };
  let cache: string, proxy: never, served: Buffer | undefined;

  beforeEach(async () => {
    cache = mkdtempSync(join(tmpdir(), "paddock-cache-"));
    served = ZIP;
    proxy = createServer(({ url }, response) => {
      if (served && url === `/go/${MODULE}/@v/${VERSION}.zip`) response.end(served);
      else response.writeHead(404).end();
    }).listen(0, "127.0.0.1");
    await once(proxy, "listening");
    const GOPROXY = `http://me:secret@127.0.0.1:${proxy.address().port}/go/,direct`;
    Object.assign(process.env, { PADDOCK_CACHE: cache, GOPROXY, no_proxy: "127.0.0.1" });
  });

  afterEach(() => {
    for (const name of ["PADDOCK_CACHE", "GOPROXY", "no_proxy"]) delete process.env[name];
    Object.assign(process.env, environment);
    proxy.close().closeAllConnections();
    rmSync(cache, { recursive: true });
  });

  it("is the machine's own only if that is supported", async () => {
    const [old, current] = ["1.19.8", "1.99.0"].map((version) => {
      mkdirSync(join(cache, version));
      writeFileSync(join(cache, version, "go"), `#!/bin/sh\necho go${version}\n`, { mode: 0o755 });
      return join(cache, version);
    });
    process.env.PATH = `${old}:${current}:${process.env.PATH}`;
    assert.equal(await findGo(), join(current, "go"));
  });

  it("is downloaded once from the module proxy, ready to run", async () => {
    const go = await downloadGo(quiet, RELEASE);
    assert.equal(execFileSync(go, { encoding: "utf8" }), "go1.99.0\n");
    assert.ok(existsSync(join(go, "../../src/go.mod")));
    served = undefined;
    assert.equal(await downloadGo(assert.fail, RELEASE), go);
  });

  it("is refused when it has another hash or cannot be had, with advice and without the proxy's password", async () => {
    const refused = async (why: RegExp) => {
      const error = await downloadGo(quiet, RELEASE).then(assert.fail, (error) => error);
      assert.match(error.message, why);
      assert.match(error.message, /^(?!.*secret).*set GOPROXY .* or install Go 1\.\d+ or newer/s);
      assert.deepEqual([error.code, readdirSync(cache)], ["setup_failed", []]);
    };
    served = Buffer.from(ZIP.toString("latin1").replace("module std", "MODULE STD"), "latin1");
    await refused(/has the hash h1:\S+ where h1:\S+ was expected/);
    served = ZIP.subarray(0, 200);
    await refused(/no zip file/);
    served = undefined;
    await refused(/404/);
    process.env.GOPROXY = "off";
    await refused(/GOPROXY forbids/);
  });
});
