import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { run } from "#host";
import { checkNftables } from "../src/checks/nftables.ts";

describe("the check of nftables", function () {
  this.timeout(180_000);
  let dir: string;
  before(() => {
    dir = mkdtempSync(join(tmpdir(), "paddock-nft-"));
  });
  after(() => rmSync(dir, { recursive: true }));

  /** The real nft, which fails on any rules that have one of these words. */
  function nftWithout(words: string) {
    const path = join(dir, "nft");
    writeFileSync(path, `#!/bin/sh\nsed -E 's/\\b(${words})\\b/absent/' | nft "$@"\n`, { mode: 0o755 });
    return path;
  }

  it("passes here, and leaves no rule and no renamed link in its caller's namespace", async () => {
    assert.equal((await checkNftables())[0], "ok");
    assert.equal(await run("nft", ["list", "ruleset"]), "");
    assert.match(execFileSync("ip", ["link", "show", "lo"], { encoding: "utf8" }), /LOOPBACK,UP/);
  });

  it("names every feature that is missing, and no other", async () => {
    const [status, detail] = await checkNftables(nftWithout("tproxy|fib|netdev"));
    assert.equal(status, "fail");
    assert.match(detail, /lacks the netdev family \(\w+\), tproxy \(nft_tproxy\), fib \(nft_fib_inet\); install/);
  });

  it("tries the real rules, and quotes nft where no feature explains their failure", async () => {
    const [status, detail] = await checkNftables(nftWithout("notrack"));
    assert.equal(status, "fail");
    assert.match(detail, /refuses a node's rules \(Error: syntax error/);
  });
});
