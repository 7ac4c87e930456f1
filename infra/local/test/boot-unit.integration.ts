import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { skip } from "#testbed";
import { bootUnit } from "../src/boot/boot-unit.ts";
import { layoutOf } from "../src/home/layout.ts";
import { hasSystemd } from "../src/root/systemd-scopes.ts";

// `npm run test:host` has the unit at work. These need no running systemd.
describe("the start at boot", function () {
  this.timeout(120_000);
  let dir;
  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), "paddock-boot-"));
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  /** The paths that systemd itself reads from the unit. */
  function mountsOf(text) {
    const path = join(dir, "boot.service");
    writeFileSync(path, text.replace(/^ExecStart=\S+/m, "ExecStart=/bin/true"));
    const verify = (env) =>
      spawnSync("systemd-analyze", ["verify", path], { encoding: "utf8", env: { ...process.env, ...env } });
    const { status, stdout, stderr } = verify({});
    const dump = verify({ SYSTEMD_LOG_LEVEL: "debug" }).stdout;
    const mounts = [...dump.matchAll(/^\s*RequiresMountsFor: (.*) \(origin-file\)$/gm)].map(([, mount]) => mount);
    return { status, said: stdout + stderr, mounts: mounts.sort() };
  }

  it("has a unit that systemd reads as it was meant, whatever is in the home's path", () => {
    const home = `/srv/a b/100%h/"c"/'d'/$HOME/é;#\\`;
    const expected = { status: 0, said: "", mounts: [home, "/var/cache/paddock"] };
    assert.deepEqual(mountsOf(bootUnit(layoutOf(home), "/var/cache/paddock")), expected);
    const unescaped = bootUnit(layoutOf("/srv/plain"), "/var/cache/paddock").replaceAll("/srv/plain", () => home);
    assert.notDeepEqual(mountsOf(unescaped), expected);
  });

  it("refuses a path that would add a line to the unit", () => {
    assert.throws(() => bootUnit(layoutOf("/srv/a\nb"), "/var/cache/paddock"), { code: "invalid_argument" });
  });

  it("is refused without systemd, before anything starts", function () {
    if (hasSystemd()) skip(this, "systemd runs this machine");
    const env = { ...process.env, PADDOCK_HOME: join(dir, "home") };
    const { status, stderr } = spawnSync(process.execPath, ["dist/bin/paddock.mjs", "up", "--at-boot"], {
      encoding: "utf8",
      env,
    });
    assert.equal(status, 1);
    assert.match(stderr, /^paddock: unsupported_host: --at-boot needs systemd/);
    assert.deepEqual(readdirSync(dir), []);
  });

  it("makes no new home in the place of one that is gone", () => {
    const [home, startFile] = [join(dir, "home"), join(dir, "start.json")];
    writeFileSync(startFile, JSON.stringify({ home, assets: {}, port: 7420 }));
    const { status, stderr } = spawnSync(process.execPath, ["dist/bin/at-boot.mjs", startFile], { encoding: "utf8" });
    assert.equal(status, 1);
    assert.match(stderr, /^there is no home in /);
    assert.ok(!existsSync(home));
  });
});
