// What the confinement refuses is checked by `paddock verify`, whose tests also leave each guard out.
import assert from "node:assert/strict";
import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { confinedNode, forbidIoUring, run } from "#host";

const UID = 1_900_000_000;

describe("a confined Node", () => {
  const dir = mkdtempSync(join(tmpdir(), "paddock-confined-"));
  const root = join(dir, "root");
  const start = ([program, ...args], input) => run(program, args, { input, signal: AbortSignal.timeout(30_000) });
  const command = (changes = {}) => confinedNode({ uid: UID, root, flags: [], ...changes });
  before(() => {
    mkdirSync(root);
    forbidIoUring();
  });
  after(() => rmSync(dir, { recursive: true }));

  it("runs from another user's private folder, and can start threads", async () => {
    const [home, installed, installation] = [
      join(dir, "home"),
      join(dir, "home", "node"),
      resolve(process.execPath, "../.."),
    ];
    const node = join(installed, relative(installation, process.execPath));
    mkdirSync(installed, { recursive: true });
    chownSync(home, UID + 1, UID + 1);
    chmodSync(home, 0o700);
    const program =
      'import { gzip } from "node:zlib"; gzip("", () => console.log(process.execPath, process.getuid()));';
    const moved = command().map((word) => (word === process.execPath ? node : word));
    const mounted = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      'mount -r --bind "$0" "$1" && shift && exec "$@"',
      installation,
      installed,
    ];
    assert.equal(await start([...mounted, ...moved], program), `${node} ${UID}\n`);
  });

  it("ends when its program fails", async () => {
    await assert.rejects(start(command(), 'throw new Error("mistake")'), /ended with status 1: .*mistake/s);
  });

  it("runs nothing if a step of its confinement fails", async () => {
    const program = "process.exit(0)";
    await start(command(), program);
    await assert.rejects(start(command({ root: join(dir, "missing") }), program), /status 1: .*failed with errno 2/s);
    const withoutSetuid = command().map((word) => word.replace(",+setuid", ""));
    await assert.rejects(start(withoutSetuid, program), /status 1: .*EPERM/s);
  });
});
