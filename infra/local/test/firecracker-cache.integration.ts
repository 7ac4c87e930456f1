import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { run } from "#host";
import { ensurePrevious, ensureRelease } from "../src/setup/firecracker.ts";
import { releaseIn } from "../src/setup/firecracker-release.ts";

describe("Firecracker in the cache", function () {
  this.timeout(120_000);
  const usualCache = process.env.PADDOCK_CACHE;
  let [dir, mirror, sha256] = ["", "", ""];
  let archive: Buffer;
  let requests = 0;
  const server = createServer((request, response) => {
    requests++;
    response.end(request.url.endsWith(".txt") ? sha256 : archive);
  });

  /** Programs that only say what they are, in the words of the real ones. */
  async function writePrograms(folder: string, version: string, suffix = "") {
    await mkdir(folder, { recursive: true });
    for (const name of ["Firecracker", "Jailer"]) {
      await writeFile(join(folder, name.toLowerCase() + suffix), `#!/bin/sh\necho ${name} v${version}\n`, {
        mode: 0o755,
      });
    }
  }

  async function addEntry(name: string, version: string, daysAgo: number) {
    const entry = join(process.env.PADDOCK_CACHE, `firecracker-${name.repeat(16)}`);
    await writePrograms(entry, version);
    const time = new Date(Date.now() - daysAgo * 86_400_000);
    await utimes(entry, time, time);
    return entry;
  }

  const previousDir = async (env = {}) => {
    const programs = await ensurePrevious("1.17.0", { env: { PADDOCK_FIRECRACKER_MIRROR: mirror, ...env } });
    return programs && dirname(programs.firecracker);
  };

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "paddock-cache-"));
    await writePrograms(join(dir, "release-v1.16.1-x86_64"), "1.16.1", "-v1.16.1-x86_64");
    await run("tar", ["-czf", join(dir, "archive"), "-C", dir, "release-v1.16.1-x86_64"]);
    archive = await readFile(join(dir, "archive"));
    sha256 = createHash("sha256").update(archive).digest("hex");
    await once(server.listen(0, "127.0.0.1"), "listening");
    mirror = `http://127.0.0.1:${server.address().port}`;
  });

  beforeEach(async () => {
    requests = 0;
    process.env.PADDOCK_CACHE = await mkdtemp(join(dir, "cache-"));
  });

  after(async () => {
    if (usualCache === undefined) delete process.env.PADDOCK_CACHE;
    else process.env.PADDOCK_CACHE = usualCache;
    server.close();
    await rm(dir, { recursive: true });
  });

  it("is found by a service that is told neither the mirror nor the hash that set-up had", async () => {
    const version = { PADDOCK_FIRECRACKER_VERSION: "1.16.1" };
    const find = (env = {}) => ensureRelease(releaseIn({ ...version, ...env }), { download: false });
    await assert.rejects(find(), { code: "setup_failed", message: /1\.16\.1 is not downloaded yet/ });
    const given = { ...version, PADDOCK_FIRECRACKER_MIRROR: mirror, PADDOCK_FIRECRACKER_SHA256: sha256 };
    const programs = await ensureRelease(releaseIn(given), {});
    assert.deepEqual([await find(), await find({ PADDOCK_FIRECRACKER_SHA256: sha256 })], [programs, programs]);
    await assert.rejects(find({ PADDOCK_FIRECRACKER_SHA256: "0".repeat(64) }), { code: "setup_failed" });
  });

  it("has no previous release on a new machine, which downloads none", async () => {
    await addEntry("a", "1.17.0", 0);
    assert.deepEqual([await previousDir(), requests], [undefined, 0]);
  });

  it("keeps the last download of another series that works as the previous release", async () => {
    await addEntry("a", "1.16.1", 40);
    const last = await addEntry("b", "1.15.1", 30);
    await rm(join(await addEntry("c", "1.16.0", 20), "jailer"));
    await addEntry("d", "1.17.1", 10);
    assert.deepEqual([await previousDir(), requests], [last, 0]);
    assert.equal(await previousDir({ PADDOCK_PREVIOUS_FIRECRACKER_VERSION: "none" }), undefined);
  });

  it("downloads a previous release that a setting asks for, after which it needs no setting", async () => {
    const downloaded = await previousDir({ PADDOCK_PREVIOUS_FIRECRACKER_VERSION: "1.16.1" });
    assert.match(await run(join(downloaded, "firecracker"), []), /v1\.16\.1/);
    assert.equal(await previousDir(), downloaded);
  });
});
