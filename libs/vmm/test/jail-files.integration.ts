import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rename, rm, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeFifo } from "#host";
import { connectToVmm, openJailFile } from "../src/jail/files.ts";

describe("a file in a jail", () => {
  let root = "";
  beforeEach(async () => {
    root = await mkdtemp(join(tmpdir(), "paddock-jail-"));
  });
  afterEach(() => rm(root, { recursive: true }));

  it("is read only if it is a plain file", async () => {
    await writeFile(join(root, "decoy"), "");
    await symlink("decoy", join(root, "link"));
    makeFifo(join(root, "fifo"));
    await (await openJailFile(root, "decoy")).close();
    await assert.rejects(openJailFile(root, "link"), { code: "ELOOP" });
    await assert.rejects(openJailFile(root, "fifo"), /not a plain file/);
  });

  it("is connected to only if it is a socket itself", async () => {
    const decoy = createServer((socket) => socket.destroy()).listen(join(root, "decoy"));
    await once(decoy, "listening");
    await symlink("decoy", join(root, "api.sock"));
    await assert.rejects(connectToVmm(root, AbortSignal.timeout(5000)), /has been replaced/);
    await rename(join(root, "decoy"), join(root, "api.sock"));
    (await connectToVmm(root, AbortSignal.timeout(5000))).destroy();
    decoy.close();
  });
});
