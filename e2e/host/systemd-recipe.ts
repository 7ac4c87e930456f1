// docs/deployment.md's "systemd". Each test goes on from the one before.
import assert from "node:assert/strict";
import { asRoot, assertCountsOn, asUser, docs, reboot, startCounter, stateOf, until } from "./steps.ts";

const SERVICES = [
  "api",
  "scheduler",
  "snapshot-store",
  "credential-manager",
  "template-builder",
  "audit",
  "billing",
  "webhooks",
];
const UNITS = [...SERVICES.map((name) => `paddock@${name}`), "paddock-nats", "paddock-node"];
const paddock = "env $(cat cluster/client.env) paddock";

const follow = (heading) => asUser(docs("deployment", heading));
const mainPid = async (unit) => Number(await asRoot(`systemctl show --value -p MainPID ${unit}`));

/** Waits for each service's health check, and then for the node. */
async function waitForCluster() {
  const ask = `for port in $(sed -n s/^PADDOCK_HEALTH_PORT=//p /etc/paddock/*.env); do
    { printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' >&3; head -n 1 <&3 | grep -q 200; } 3<>/dev/tcp/127.0.0.1/$port || exit 1
  done`;
  await until(() => asRoot(ask), 30);
  await until(async () => assert.equal(JSON.parse(await asUser(`${paddock} node ls --json`))[0]?.state, "ready"));
}

/** Reads a file as a unit's process would: as its account, and with its view of the files. */
async function readAs(unit, path) {
  const script = `pid=${await mainPid(unit)}
    nsenter --target $pid --mount --setuid $(stat -c %u /proc/$pid) --setgid $(stat -c %g /proc/$pid) cat ${path} 2>&1 || true`;
  return asRoot(script);
}

export function systemdRecipe() {
  let id;
  let counter;

  it("installs Paddock for all accounts, from the user's own Node", async () => {
    await follow("Node");
    await follow("Install");
    assert.match(await asUser("sudo -u nobody paddock --version"), /^\d+\.\d+\.\d+/);
  });

  it("makes a Postgres server that takes TLS on the machine's address", async () => {
    await follow("Keys");
    await follow("Postgres");
    const url = "$(sed -n s/^PADDOCK_DATABASE_URL=//p cluster/api.env)?sslmode=verify-full&sslrootcert=cluster/ca.pem";
    assert.equal(await asUser(`psql "${url}" -Atc 'select inet_server_addr()'`), "10.0.1.7");
  });

  it("starts every unit, and runs a sandbox whose template lies in the store's folder", async () => {
    for (const heading of ["The store's objects", "The control plane", "A worker"]) await follow(heading);
    await waitForCluster();
    id = await asUser(`${paddock} create`);
    counter = await startCounter(paddock, id);
    assert.equal(await asRoot("find /srv/paddock-store -type f -printf '%u\\n' | sort -u"), "paddock-snapshot-store");
  });

  it("runs each service under an account of its own", async () => {
    const uids = await asRoot(
      `for unit in ${UNITS.join(" ")}; do stat -c %u /proc/$(systemctl show --value -p MainPID $unit); done`,
    );
    assert.equal(new Set(uids.split("\n")).size, UNITS.length, uids);
  });

  it("hides a neighbour's environment and NATS's keys from a service", async () => {
    const environment = `/proc/${await mainPid("paddock@api")}/environ`;
    assert.match(await readAs("paddock@api", environment), /PADDOCK_CLUSTER_SECRET=/);
    assert.match(await readAs("paddock-nats", "/etc/paddock/nats/server-key.pem"), /PRIVATE KEY/);
    for (const unit of ["paddock@webhooks", "paddock@template-builder"]) {
      for (const path of [environment, "/etc/paddock/api.env", "/etc/paddock/nats/server-key.pem"]) {
        assert.match(await readAs(unit, path), /^cat: .*: (Permission denied|No such file or directory)$/);
      }
    }
  });

  it("would not with the unit's User= left out", async () => {
    await asRoot(`cd /run/systemd/system
      sed -e /^User=/d -e /^EnvironmentFile=/d -e 's/^ExecStart=.*/ExecStart=sleep 1d/' /etc/systemd/system/paddock@.service > shared@.service
      mkdir shared@one.service.d; printf '[Service]\\nEnvironment=DECOY=seen\\n' > shared@one.service.d/decoy.conf
      systemctl start shared@one shared@two`);
    const seen = await readAs("shared@two", `/proc/${await mainPid("shared@one")}/environ`);
    await asRoot("systemctl stop shared@one shared@two");
    assert.match(seen, /DECOY=seen/);
  });

  it("has systemd watch the services, and restart one that hangs", async () => {
    const watchdogs = await asRoot("systemctl show --value -p WatchdogUSec paddock@api paddock-node | grep .");
    assert.equal(watchdogs, "10min\n10min");
    await asRoot("echo PADDOCK_HANG_SECONDS=6 > /etc/paddock/billing.local.env; systemctl restart paddock@billing");
    await until(async () =>
      assert.equal(await asRoot("systemctl show --value -p WatchdogUSec paddock@billing"), "1min"),
    );
    const hung = await mainPid("paddock@billing");
    await asRoot(`kill -STOP ${hung}`);
    await until(async () => assert.ok(![0, hung].includes(await mainPid("paddock@billing"))));
    assert.match(await asRoot("journalctl --unit paddock@billing --output cat"), /Watchdog timeout/);
  });

  it("leaves the VM running when the worker's unit restarts", async () => {
    const vmm = await asRoot("pgrep -x firecracker");
    await asUser("sudo systemctl restart paddock-node");
    await waitForCluster();
    await assertCountsOn(paddock, id, counter);
    assert.equal(await asRoot("pgrep -x firecracker"), vmm);
  });

  it("suspends the sandbox at a reboot, starts every unit again, and wakes its process", async () => {
    await reboot();
    await waitForCluster();
    assert.equal(await stateOf(paddock, id), "suspended");
    await assertCountsOn(paddock, id, counter);
  });
}
