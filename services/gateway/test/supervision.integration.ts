import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { run } from "#host";
import { eventually } from "#testbed";
import { ADDRESSES, PROXY_URL } from "#testbed/internet";
import { releaseNetwork } from "../../node-manager/src/network/index.ts";
import { closed, nextText, startRig, UID_BASE } from "./rig.ts";

const OK = "allow: [{ host: ok.test }]";
const HELLO = "hello from ok.test\n";
const GATEWAY_UID = UID_BASE + 32_768;
const tables = () => run("nft", ["list", "tables"]);
const ended = (pid) =>
  eventually(() => !existsSync(`/proc/${pid}`) || readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z "));
/** Whether a process with this uid, in the worker's own namespace, gets an answer. */
const reaches = (uid, url) =>
  run("setpriv", [`--reuid=${uid}`, "curl", "-q", "-sS", "--noproxy", "*", "-m", "5", url]).then(
    () => true,
    () => false,
  );

describe("a node's gateways", () => {
  let rig: never, guest: never;
  beforeEach(async () => {
    rig = await startRig();
    guest = await rig.addGuest();
    await guest.setPolicy(OK);
  });
  afterEach(() => rig.stop());
  async function restartWith(env) {
    await rig.close();
    await rig.reopen(env);
    await guest.attach();
  }

  it("start at the first packet, each with its own uid, no capability, no environment and its own policy", async () => {
    const other = await rig.addGuest();
    assert.deepEqual([await guest.pid(), await tables()], [undefined, ""]);
    assert.equal(await guest.curl("https://ok.test/"), HELLO);
    assert.match(await other.curl("https://ok.test/"), /Could not resolve/);
    for (const [index, each] of [guest, other].entries()) {
      const status = readFileSync(`/proc/${await each.pid()}/status`, "utf8");
      assert.match(
        status,
        new RegExp(`Uid:(\\t${GATEWAY_UID + index}){4}\\nGid:(\\t${GATEWAY_UID + index}){4}\\n.*\\nGroups:\\s*\\n`),
      );
      assert.match(status, /(Cap\w+:\t0{16}\n){5}NoNewPrivs:\t1/);
      assert.doesNotMatch(readFileSync(`/proc/${await each.pid()}/environ`, "utf8"), /PADDOCK/);
    }
  });

  it("are started again after they die, and end with their VM", async () => {
    await guest.curl("https://ok.test/");
    const first = await guest.pid();
    process.kill(first, "SIGKILL");
    await eventually(async () => (await guest.curl("https://ok.test/")) === HELLO);
    const second = await guest.pid();
    assert.notEqual(second, first);
    guest.end();
    await ended(second);
  });

  it("are killed when they do not confirm a policy", async () => {
    await rig.close();
    await rig.reopen({}, { PADDOCK_DEADLINE_SCALE: 0.3 });
    await guest.attach();
    const socket = await guest.connectTls(ADDRESSES.web, "ok.test");
    await once(socket.resume(), "secureConnect");
    process.kill(await guest.pid(), "SIGSTOP");
    await guest.setPolicy("default: deny");
    assert.equal(await guest.pid(), undefined);
    await closed(socket);
  });

  it("go on while the node-manager is away, and are taken over with their records", async () => {
    const events = await guest.connectTls(ADDRESSES.web, "ok.test");
    events.write("GET /events HTTP/1.1\r\nHost: ok.test\r\n\r\n");
    await nextText(events);
    const pid = await guest.pid();
    await rig.close();
    assert.match(
      await guest.curl("https://ok.test/ https://meanwhile.test/"),
      /^hello from ok.test\n.*Could not resolve/,
    );
    await rig.reopen();
    await guest.attach();
    await rig.network().removeStrays();
    await guest.decided("default", "meanwhile.test");
    assert.equal(await guest.pid(), pid);
    assert.match(await nextText(events), /tick/);
    await guest.setPolicy("default: deny");
    await closed(events);

    await rig.close();
    await rig.reopen();
    await rig.network().removeStrays();
    await ended(pid);
  });

  it("ignore a policy that is older than theirs", async () => {
    const old = guest.rules;
    await guest.setPolicy("default: deny");
    await guest.network.setPolicy(old);
    assert.match(await guest.curl("https://ok.test/"), /Could not resolve/);
  });

  it("renew their intermediate before it ends", async () => {
    guest.intermediateMs = 3000;
    await guest.curl("https://ok.test/");
    guest.intermediateMs = undefined;
    await eventually(() => guest.signatures >= 2);
    const socket = await guest.connectTls(ADDRESSES.web, "ok.test");
    await once(socket, "secureConnect");
    assert.ok(Date.parse(socket.getPeerCertificate().valid_to) > Date.now() + 3_600_000);
  });

  it("are fenced in by the kernel, by rules that match no other uid and go with the last node", async () => {
    const [closedUrl, openUrl] = [`http://${ADDRESSES.private}/`, `http://${ADDRESSES.web}/`];
    const local = createServer((_, response) => response.end()).listen(0, "0.0.0.0");
    await once(local, "listening");
    const urls = [
      closedUrl,
      `http://127.0.0.1:${local.address().port}/`,
      `http://${ADDRESSES.worker}:${local.address().port}/`,
      openUrl,
    ];
    const reach = (uid) => Promise.all(urls.map((url) => reaches(uid, url)));
    assert.deepEqual(await reach(GATEWAY_UID), [true, true, true, true]);
    await guest.curl("https://ok.test/");
    assert.deepEqual(await reach(GATEWAY_UID), [false, false, false, true]);
    assert.deepEqual(await reach(GATEWAY_UID - 1), [true, true, true, true]);
    local.close();

    const { dir, settings } = rig.options({});
    await releaseNetwork({ dir: `${dir}-2`, settings: { ...settings, PADDOCK_CGROUP: "paddock-another-node" } });
    assert.equal(await reaches(GATEWAY_UID, closedUrl), false);
    await rig.close();
    await releaseNetwork({ dir, settings });
    assert.equal(await tables(), "");
  });

  it("are fenced in again when the machine's firewall is flushed, with no new gateway", async () => {
    const closedUrl = `http://${ADDRESSES.private}/`;
    await guest.curl("https://ok.test/");
    const pid = await guest.pid();
    // The reports of the second reload overflow the node's socket.
    for (const count of [1, 5000, 1]) {
      const rules = Array.from({ length: count }, (_, port) => `tcp dport ${port} counter accept`);
      await run("nft", ["-f", "-"], {
        input: `flush ruleset\ntable inet firewall {\nchain other {\n${rules.join("\n")}\n}\n}\n`,
      });
      await eventually(async () => (await tables()).includes("table inet paddock"));
      assert.equal(await reaches(GATEWAY_UID, closedUrl), false);
    }
    assert.equal(await guest.pid(), pid);

    // Without the node, nothing puts the fence back.
    await rig.close();
    await run("nft", ["flush ruleset"]);
    assert.deepEqual([await reaches(GATEWAY_UID, closedUrl), await tables()], [true, ""]);
  });

  it("follow the operator's ranges and headers", async () => {
    await guest.setPolicy("allow: [{ host: '*.test' }]");
    await restartWith({
      PADDOCK_OPEN_RANGES: "10.99.0.0/24",
      PADDOCK_CLOSED_RANGES: ADDRESSES.decoy,
      PADDOCK_STRIP_HEADERS: "X-Backend",
    });
    assert.match(await guest.curl("-H 'X-Backend: decoy' https://private.test/echo"), /^(?!.*decoy).*private.test/);
    assert.match(await guest.curl(`http://${ADDRESSES.decoy}/`), /guardrail:worker/);
    assert.equal(await reaches(GATEWAY_UID, `http://${ADDRESSES.decoy}/`), false);
  });

  it("send everything through an upstream proxy, and can reach nothing else", async () => {
    await guest.setPolicy(`allow: [{ host: ok.test }, { cidr: ${ADDRESSES.raw} }]`);
    await restartWith({ PADDOCK_UPSTREAM_PROXY: PROXY_URL });
    assert.equal(await guest.curl("https://ok.test/ http://ok.test/"), HELLO + HELLO);
    assert.equal(await nextText(await guest.connect(ADDRESSES.raw, 25)), "220 ready\r\n");
    const asked = rig.internet.seen.filter(({ kind }) => kind === "proxy").map(({ host }) => host);
    assert.deepEqual(asked, [`${ADDRESSES.web}:443`, `${ADDRESSES.web}:80`, `${ADDRESSES.raw}:25`]);
    guest.datagrams().send("ping", 7, ADDRESSES.raw);
    await guest.decided("protocol:udp");
    assert.equal(await reaches(GATEWAY_UID, `http://${ADDRESSES.web}/`), false);

    await restartWith({ PADDOCK_UPSTREAM_PROXY: PROXY_URL.replace("p%40ss", "wrong") });
    assert.match(await guest.curl("https://ok.test/"), /proxy refused .* 407/);
  });
});
