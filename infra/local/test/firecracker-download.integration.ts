import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { run } from "#host";
import { downloadRelease, releaseIn } from "../src/setup/firecracker-release.ts";

describe("Firecracker's download", () => {
  const path = (version) => `/v${version}/firecracker-v${version}-x86_64.tgz`;
  let [dir, sha256, output] = ["", "", ""];
  let archive: Buffer;
  let files: Record<string, Buffer | string>;
  let cut = false;
  const server = createServer((request, response) => {
    const body = files[request.url];
    if (!body) return response.writeHead(404).end();
    response.writeHead(200, { "content-length": body.length });
    if (cut && body === archive) response.write(body.subarray(0, 50), () => response.destroy());
    else response.end(body);
  });

  before(async () => {
    dir = await mkdtemp(join(tmpdir(), "paddock-download-"));
    await mkdir(join(dir, "release-v1.16.1-x86_64"));
    for (const name of ["firecracker", "jailer", "seccompiler-bin"]) {
      await writeFile(join(dir, `release-v1.16.1-x86_64/${name}-v1.16.1-x86_64`), `the ${name}`);
    }
    await run("tar", ["-czf", join(dir, "archive"), "-C", dir, "release-v1.16.1-x86_64"]);
    archive = await readFile(join(dir, "archive"));
    sha256 = createHash("sha256").update(archive).digest("hex");
    await once(server.listen(0, "127.0.0.1"), "listening");
  });

  beforeEach(async () => {
    cut = false;
    output = await mkdtemp(join(dir, "output-"));
    files = {};
    for (const version of ["1.16.1", "1.17.0"]) {
      files[path(version)] = archive;
      files[`${path(version)}.sha256.txt`] = `${sha256}  firecracker-v${version}-x86_64.tgz\n`;
    }
  });

  after(async () => {
    server.close();
    await rm(dir, { recursive: true });
  });

  async function download(env = {}) {
    const mirror = `http://127.0.0.1:${server.address().port}/`;
    const release = releaseIn({ PADDOCK_FIRECRACKER_VERSION: "1.16.1", PADDOCK_FIRECRACKER_MIRROR: mirror, ...env });
    await downloadRelease(release, { output, scratch: await mkdtemp(join(dir, "scratch-")) });
  }

  async function refused(env, message) {
    await assert.rejects(download(env), { code: "setup_failed", message });
    assert.deepEqual(await readdir(output), []);
  }

  it("checks the archive against the makers' checksum file, and keeps the two programs", async () => {
    await download();
    assert.deepEqual(await readdir(output), ["firecracker", "jailer"]);
    assert.equal(await readFile(join(output, "jailer"), "utf8"), "the jailer");
  });

  it("needs no checksum file once the operator pins a hash", async () => {
    delete files[`${path("1.16.1")}.sha256.txt`];
    await refused({}, /cannot download .*sha256\.txt .*404/s);
    await download({ PADDOCK_FIRECRACKER_SHA256: sha256.toUpperCase() });
    assert.equal(await readFile(join(output, "firecracker"), "utf8"), "the firecracker");
  });

  it("refuses an archive with another hash", () => {
    files[path("1.16.1")] = Buffer.concat([archive, Buffer.from([0])]);
    return refused({}, new RegExp(`where ${sha256} was expected`));
  });

  it("holds the default version to its pinned hash, whatever the server says", () =>
    refused({ PADDOCK_FIRECRACKER_VERSION: "" }, /where 06094a11\w+ was expected/));

  it("refuses a cut transfer", () => {
    cut = true;
    return refused({}, /cannot download .*\.tgz /);
  });

  it("refuses a checksum file that is something else", () => {
    files[`${path("1.16.1")}.sha256.txt`] = "<html>Sign in</html>";
    return refused({}, /holds no SHA-256/);
  });

  it("names a setting that is mistyped", () =>
    assert.rejects(download({ PADDOCK_FIRECRACKER_VERSION: "../x" }), { message: /PADDOCK_FIRECRACKER_VERSION/ }));
});
