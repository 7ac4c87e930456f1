import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { eventually } from "#testbed";
import { ensureEntry, withCacheLock } from "../src/setup/cache.ts";
import { type Assets, buildImage, findAssets, setup } from "../src/setup/index.ts";
import { initramfsDir } from "../src/setup/initramfs.ts";

const quiet = () => {};
const unfinished = (cache) => readdirSync(cache).filter((name) => name.startsWith(".unfinished"));

describe("set-up", function () {
  this.timeout(180_000);
  const environment = { ...process.env };
  let shared: Assets;
  let cache: string;

  before(async () => {
    shared = await setup();
  });

  // A cache that has the downloaded parts and lacks the agent, which builds with no network.
  beforeEach(() => {
    cache = mkdtempSync(join(tmpdir(), "paddock-cache-"));
    process.env.PADDOCK_CACHE = cache;
    for (const dir of [dirname(shared.kernelPath), shared.baseTemplateDir, shared.scratchTemplateDir])
      symlinkSync(dir, join(cache, basename(dir)));
  });

  afterEach(() => {
    for (const name of ["PADDOCK_CACHE", "PADDOCK_DEBIAN_MIRROR"]) delete process.env[name];
    Object.assign(process.env, environment);
    rmSync(cache, { recursive: true });
  });

  /** A Debian mirror on loopback that answers as `handle` says. */
  async function withMirror(handle, work) {
    const mirror = createServer(handle).listen(0, "127.0.0.1");
    await once(mirror, "listening");
    process.env.PADDOCK_DEBIAN_MIRROR = `http://127.0.0.1:${mirror.address().port}/debian`;
    await work(mirror).finally(() => mirror.close().closeAllConnections());
  }

  it("builds what is missing once, when two run at the same time, and readable by all", async () => {
    assert.equal(await findAssets(), undefined);
    const said = [];
    const progress = (text) => said.push(text.split(" ")[0]);
    const umask = process.umask(0o077);
    const [one, two] = await Promise.all([setup({ progress }), setup({ progress })]).finally(() =>
      process.umask(umask),
    );
    assert.deepEqual(said.sort(), ["Building", "Waiting"]);
    assert.deepEqual([two, await findAssets()], [one, one]);
    assert.deepEqual(
      [dirname(one.initramfsPath), one.initramfsPath].map((path) => statSync(path).mode & 0o777),
      [0o755, 0o644],
    );
  });

  it("builds the same bytes again after a file of the cache is lost", async () => {
    const { initramfsPath } = await setup();
    const first = readFileSync(initramfsPath);
    rmSync(initramfsPath);
    assert.equal(await findAssets(), undefined);
    await setup();
    assert.ok(readFileSync(initramfsPath).equals(first));
  });

  it("takes an agent as stale when its sources change, but not its tests", () => {
    const sources = join(cache, "sources");
    cpSync("infra/guest", sources, { recursive: true });
    appendFileSync(join(sources, "output_test.go"), "\n");
    assert.equal(initramfsDir(sources), initramfsDir());
    appendFileSync(join(sources, "main.go"), "\n");
    assert.notEqual(initramfsDir(sources), initramfsDir());
  });

  it("keeps nothing of a build that fails", async () => {
    const before = readdirSync(cache);
    const build = ({ output }) => writeFile(join(output, "half"), "").then(() => assert.fail("broke"));
    await assert.rejects(
      withCacheLock(quiet, () => ensureEntry(join(cache, "entry"), ["half"], build)),
      /broke/,
    );
    assert.deepEqual(readdirSync(cache), before);
  });

  it("carries on after being killed in a download, which ends with it", () =>
    withMirror(quiet, async (mirror) => {
      const script = `import { buildImage } from "./infra/local/src/setup/index.ts";
        await buildImage({ name: "cut", suite: "bookworm", packages: [] });`;
      const child = spawn(process.execPath, ["--import=tsx", "--input-type=module", "-e", script], {
        stdio: "inherit",
      });
      const [request] = await once(mirror, "request");
      child.kill("SIGKILL");
      await eventually(() => request.socket.destroyed);
      assert.equal(unfinished(cache).length, 1);
      await setup();
      assert.deepEqual(unfinished(cache), []);
      assert.ok(!readFileSync("/proc/self/mountinfo", "utf8").includes(cache));
    }));

  it("says what to do when the mirror lacks the release, or would show guests a password", () =>
    withMirror(
      (_, response) => response.writeHead(404).end(),
      async () => {
        const recipe = { name: "absent", suite: "bookworm", packages: [] };
        await assert.rejects(buildImage(recipe), { code: "setup_failed", message: /PADDOCK_DEBIAN_MIRROR.*404/s });
        process.env.PADDOCK_DEBIAN_MIRROR = process.env.PADDOCK_DEBIAN_MIRROR.replace("//", "//me:secret@");
        await assert.rejects(buildImage(recipe), { code: "invalid_argument" });
      },
    ));

  it("has made a sparse disk that leaves a guest nothing to initialise", () => {
    const disk = join(shared.baseTemplateDir, "disk.ext4");
    const { size, blocks } = statSync(disk);
    assert.ok(size === 8 * 2 ** 30 && blocks * 512 < 2 ** 30);
    const groups = execFileSync("dumpe2fs", [disk], { encoding: "utf8", stdio: "pipe" }).match(/^Group \d.*/gm);
    assert.ok(groups.length === 64 && groups.every((group) => group.includes("ITABLE_ZEROED")));
    const { version, digest } = JSON.parse(readFileSync(join(shared.baseTemplateDir, "template.json"), "utf8"));
    assert.match(`${version} ${digest}`, /^1 sha256:[0-9a-f]{64}$/);
  });
});
