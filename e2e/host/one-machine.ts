// docs/operations.md's "One machine". Each test goes on from the one before.
import assert from "node:assert/strict";
import { asRoot, assertCountsOn, asUser, docs, host, reboot, startCounter, stateOf, until } from "./steps.ts";

const status = async () => JSON.parse(await asUser("paddock status --json || true"));
const doctor = async () => JSON.parse(await asUser("paddock doctor --json || true")).checks;
const userManager = () => asRoot('systemctl is-active "user@$(id -u ada)" || true');

export function oneMachine() {
  let id;
  let counter;
  let unit;
  let url;

  async function waitForUnit() {
    await asRoot("systemctl is-system-running --wait || true");
    assert.equal(await asRoot(`systemctl show --value -p Result -p NRestarts ${unit} | sort`), "0\nsuccess");
  }

  async function assertIsBack() {
    const now = await status();
    assert.deepEqual([now.state, now.url], ["running", url]);
    // Only the home's settings say that it has no subscribers.
    assert.ok(!now.services.some(({ name }) => name === "audit"));
  }

  it("is Debian 13 with systemd and cgroup v2, whose only Node is the user's own", async () => {
    assert.match(
      await asRoot("cat /etc/debian_version /proc/1/comm; stat -fc %T /sys/fs/cgroup"),
      /^13\.\d+\nsystemd\ncgroup2fs$/,
    );
    assert.match(
      await asUser("id -un; command -v node; sudo sh -c 'command -v node' || echo none"),
      /^ada\n\/home\/ada\/.*\nnone$/,
    );
  });

  it("installs the tarball, starts with `up`, and runs a command on Firecracker", async () => {
    assert.match(await asUser(docs("operations", "One machine")), /^Linux sbx-\w+ /m);
    const [{ vmm }] = JSON.parse(await asUser("paddock node ls --json"));
    assert.equal(vmm.name, "firecracker");
    console.log(`      Firecracker ${vmm.version}, on Linux ${await asRoot("uname -r")}`);
  });

  it("keeps the services and a sandbox through a logout, which ends the user's other processes", async () => {
    id = await asUser("paddock create");
    counter = await startCounter("paddock", id);
    const before = await status();
    const control = await asUser("setsid sleep 1d </dev/null >/dev/null 2>&1 & echo $!");
    assert.equal(await userManager(), "active");
    await host.logOut("ada");
    await until(async () => assert.equal(await userManager(), "inactive"));
    await until(() => asRoot(`test ! -e /proc/${control}`));
    assert.deepEqual(await status(), before);
    assert.deepEqual([before.state, before.atBoot], ["running", false]);
    await assertCountsOn("paddock", id, counter);
  });

  it("gets a unit from `up --at-boot`, which `status` and `doctor` report, and which runs only root's files", async () => {
    await asUser(docs("operations", "Start at boot"));
    assert.match(await asUser("paddock status"), /^It starts at boot$/m);
    unit = await asRoot("cd /etc/systemd/system; ls paddock-*.service");
    const checks = await doctor();
    assert.deepEqual(
      checks.filter((check) => check.status === "fail"),
      [],
    );
    assert.equal(checks.find(({ name }) => name === "boot")?.detail, `${unit} starts Paddock at boot`);
    const paths = (await asRoot(`sed -n s/^ExecStart=//p /etc/systemd/system/${unit}`)).split(" ");
    const owners = await asRoot(`namei -l ${paths.join(" ")} | grep -v ^f: | cut -d' ' -f1,2 | sort -u`);
    for (const line of owners.split("\n")) assert.match(line, /^[-d]....-..-. root$/);
  });

  it("renews the unit's copy at an `upgrade`, which leaves the sandbox running", async () => {
    await asUser("echo '// A later version' >> node_modules/paddock/dist/bin/at-boot.mjs; paddock upgrade");
    await asRoot(
      "cmp /home/ada/project/node_modules/paddock/dist/bin/at-boot.mjs /usr/local/lib/paddock-boot/*/bin/at-boot.mjs",
    );
    ({ url } = await status());
    assert.equal(await stateOf("paddock", id), "running");
  });

  it("suspends the sandbox at a reboot, starts without the user's Node, and wakes its process", async () => {
    await asUser("mv ~/.nvm ~/away");
    await reboot();
    await waitForUnit();
    await asUser("mv ~/away ~/.nvm");
    await assertIsBack();
    assert.equal(await stateOf("paddock", id), "suspended");
    await assertCountsOn("paddock", id, counter);
  });

  it("has stopped every unit and released every mount in that shutdown, with no time-out", async () => {
    const log = await asRoot("journalctl --boot -1 --no-pager --output cat _PID=1");
    // systemd stops only the guard, which ends the rest in order.
    const steps = log.match(/^(Stopp(ing|ed) paddock-\w+-\w+|Unmounted run-paddock-\S+-(btrfs|state)(?=\.mount))/gm);
    assert.deepEqual(
      steps.slice(-6).map((step) => step.replace(/ .*-/, " ")),
      [
        "Stopping shutdown",
        "Stopped nodes",
        "Stopped services",
        "Unmounted btrfs",
        "Unmounted state",
        "Stopped shutdown",
      ],
    );
    assert.doesNotMatch(log, /paddock.*(timed out|Killing|Failed)|Failed.*paddock/);
  });

  it("keeps a sandbox's synced file through a power cut", async () => {
    await asUser(`paddock exec ${id} -- sh -c 'echo kept > synced && sync'`);
    await host.cutPower();
    await host.boot();
    await waitForUnit();
    await assertIsBack();
    await until(async () => assert.equal(await stateOf("paddock", id), "failed"));
    await asUser(`paddock wake ${id}`);
    // The counter's file was in memory, so its absence shows that the sandbox has booted from its disk.
    assert.equal(await asUser(`paddock exec ${id} -- sh -c 'cat synced; ls /dev/shm'`), "kept");
  });

  it("no longer starts at boot when told so, and leaves nothing behind after `down`", async () => {
    await asUser(`paddock rm ${id}; ${docs("operations", "Start at boot", 1)}`);
    const { state, atBoot } = await status();
    assert.deepEqual([state, atBoot], ["running", false]);
    await asUser("paddock down");
    const left = `ls /usr/local/lib/paddock-boot; find /etc/systemd/system /sys/fs/cgroup -name 'paddock-????????[.-]*'
      losetup --list; grep paddock /proc/mounts || true; pgrep -au paddock || true`;
    await until(async () => assert.equal(await asRoot(left), ""), 2);
  });
}
