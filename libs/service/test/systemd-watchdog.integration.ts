import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { eventually } from "#testbed/eventually";

// It stands in for systemd's end of the socket, since Node has no datagram sockets of this family.
const MANAGER = `
import socket, sys
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind(sys.argv[1])
print("bound", flush=True)
while True:
    print(manager.recv(1000).decode().replace("\\n", " "), flush=True)`;
const SERVICE = `
import { runService } from "#service";
await runService({ name: "sample", settings: {} }, () => new Promise(() => setInterval(() => {}, 1000)));`;

describe("a service under systemd", function () {
  this.timeout(180_000);

  it("sets the watchdog from its settings with the real systemd-notify, and feeds it before it is ready", async () => {
    const dir = mkdtempSync(join(tmpdir(), "paddock-notify-"));
    const NOTIFY_SOCKET = join(dir, "notify");
    const children = [spawn("python3", ["-c", MANAGER, NOTIFY_SOCKET])];
    try {
      let heard = "";
      children[0].stdout.on("data", (text) => (heard += text));
      await eventually(() => heard.includes("bound"), { timeoutMs: 60_000 });
      const env = { PATH: process.env.PATH, NOTIFY_SOCKET, PADDOCK_HANG_SECONDS: "1", PADDOCK_DEADLINE_SCALE: "3" };
      children.unshift(spawn(process.execPath, ["--import=tsx", "--input-type=module", "-e", SERVICE], { env }));
      const signs = () => heard.split("\n").filter((line) => line.includes("WATCHDOG"));
      await eventually(() => signs().length > 3, { timeoutMs: 100_000 });
      assert.deepEqual(signs().slice(0, 3), Array(3).fill("WATCHDOG_USEC=3000000 WATCHDOG=1"));
    } finally {
      for (const child of children) if (child.kill("SIGKILL")) await once(child, "exit");
      rmSync(dir, { recursive: true });
    }
  });
});
