import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { layoutOf } from "../../local/src/home/layout.ts";
import { planScope } from "../../local/src/root/systemd-scopes.ts";

const UNITS = ["paddock@api.service", "paddock-node.service", "paddock-nats.service"];

/** It only warns of a line that it does not know, so all that it prints counts. */
function verify(dir) {
  const paths = UNITS.map((unit) => join(dir, unit));
  const { status, stdout, stderr } = spawnSync("systemd-analyze", ["verify", ...paths], { encoding: "utf8" });
  return { status, said: stdout + stderr };
}

describe("the systemd units", () => {
  it("pass systemd-analyze verify", () => {
    assert.deepEqual(verify("infra/systemd"), { status: 0, said: "" });
  });

  /** Runs the worker's ExecStop as systemd would, beside a stand-in for the node-manager and for systemctl. */
  async function signalAtStop(systemState) {
    const [, script] = /^ExecStop=\/bin\/sh -c '(.*)'$/m.exec(
      readFileSync("infra/systemd/paddock-node.service", "utf8"),
    );
    const dir = mkdtempSync(join(tmpdir(), "paddock-units-"));
    writeFileSync(join(dir, "systemctl"), `#!/bin/sh\necho ${systemState}\n`, { mode: 0o755 });
    const manager = spawn("sleep", ["60"]);
    const ended = once(manager, "exit");
    const env = { PATH: `${dir}:${process.env.PATH}`, MAINPID: String(manager.pid) };
    await once(spawn("sh", ["-c", script.replaceAll("$$", "$")], { env }), "exit");
    rmSync(dir, { recursive: true });
    manager.kill("SIGTERM");
    return (await ended)[1];
  }

  it("have a worker suspend its sandboxes at a shutdown, and not at a restart", async () => {
    assert.deepEqual([await signalAtStop("stopping"), await signalAtStop("running")], ["SIGUSR2", "SIGTERM"]);
  });

  it("give the scopes of one machine only properties that systemd knows", () => {
    const { name, prefix } = planScope(layoutOf("/home/a"), "shutdown", { scopes: ["a.scope"], mounts: ["/run/a"] });
    const properties = prefix.flatMap((word) => /^--property=(.*)/.exec(word)?.[1] ?? []);
    assert.match(name, /^paddock-\w+-shutdown-\w+\.scope$/);
    assert.ok(properties.some((text) => /^After=.* a\.scope$/.test(text)));
    // A scope has no unit file, so they are checked as a service's, which has the same ones.
    const section = (isUnit) => properties.filter((text) => /^(After|Requires)/.test(text) === isUnit);
    const dir = mkdtempSync(join(tmpdir(), "paddock-units-"));
    const path = join(dir, "scope.service");
    writeFileSync(
      path,
      ["[Unit]", ...section(true), "[Service]", "ExecStart=/bin/true", ...section(false), ""].join("\n"),
    );
    const { status, stdout, stderr } = spawnSync("systemd-analyze", ["verify", path], { encoding: "utf8" });
    rmSync(dir, { recursive: true });
    assert.deepEqual([status, stdout + stderr], [0, ""]);
  });

  it("would not with a misspelt line", () => {
    const dir = mkdtempSync(join(tmpdir(), "paddock-units-"));
    try {
      cpSync("infra/systemd", dir, { recursive: true });
      appendFileSync(join(dir, "paddock@.service"), "[Service]\nRestrat=always\n");
      assert.match(verify(dir).said, /Restrat/);
    } finally {
      rmSync(dir, { recursive: true });
    }
  });
});
