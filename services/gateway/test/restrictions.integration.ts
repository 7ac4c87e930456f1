import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:http2";
import WebSocket from "ws";
import { readPolicyFile } from "#policy";
import { ADDRESSES } from "#testbed/internet";
import { closed, nextText, startRig, withGuest } from "./rig.ts";

const KEY = "sk-live-0123456789abcdef";
const PLAIN = "allow: [{ host: echo.test }]";
const READING = "allow: [{ host: echo.test, methods: [GET, HEAD] }]";
const adding = (...rules) =>
  `${PLAIN}\ncredentials: [${rules.map((terms) => `{ host: echo.test, value: "{secret}", secret: key, ${terms} }`)}]`;

/** Resolves once the server has greeted. */
async function openWebSocket(guest) {
  const socket = await guest.connectTls(ADDRESSES.web, "echo.test");
  const peer = new WebSocket("wss://echo.test/", { createConnection: () => socket }).on("error", () => {});
  await once(peer, "message");
  return { socket, peer };
}

async function assertEchoes({ peer }) {
  peer.send("still here");
  assert.equal(await nextText(peer, "message"), "still here");
}

describe("a policy's restrictions, on the wire", () => {
  let rig: never, guest: never;
  withGuest((...given) => {
    [rig, guest] = given;
    guest.secrets.set("key", KEY);
  });

  it("a rule, a ceiling or a credential that only reads opens no WebSocket, and the record shows one", async () => {
    for (const [rule, ...policies] of [
      ["default", READING],
      ["ceiling:default", PLAIN, READING],
      ["credentials[0]", adding("")],
    ]) {
      await guest.setPolicy(...policies);
      await assert.rejects(openWebSocket(guest), /403/);
      assert.equal((await guest.decided(rule)).target.websocket, true);
      assert.deepEqual(rig.requests(), []);
      assert.equal(await guest.curl("https://echo.test/"), "hello from echo.test\n");
    }
  });

  it("`websocket: true` opens one, and a policy without it closes that", async () => {
    await guest.setPolicy(READING.replace("]", "], websocket: true"));
    const opened = await openWebSocket(guest);
    await assertEchoes(opened);
    await guest.setPolicy(READING);
    await closed(opened.socket);
  });

  it("no other upgrade reaches the server, nor does HTTP/2's extended CONNECT", async () => {
    await guest.setPolicy(READING);
    for (const upgrade of ["h2c", "other", "websocket, other", "WebSocket"]) {
      await guest.curl(`--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: ${upgrade}' https://echo.test/`);
    }
    assert.deepEqual(
      rig.requests().filter(({ headers }) => headers.upgrade),
      [],
    );

    await guest.setPolicy(READING);
    const socket = await guest.connectTls(ADDRESSES.web, "echo.test", { ALPNProtocols: ["h2"] });
    const session = connect("https://echo.test", { createConnection: () => socket }).on("error", () => {});
    assert.equal((await once(session, "remoteSettings"))[0].enableConnectProtocol, false);
    const head = { ":method": "CONNECT", ":protocol": "websocket", ":scheme": "https", ":authority": "echo.test" };
    await assert.rejects(once(session.request({ ...head, ":path": "/" }), "response"), /PROTOCOL_ERROR|error code 1$/);
    session.destroy();
    assert.deepEqual(rig.requests(), []);
  });

  it("a WebSocket and a stream of events are closed when their credential expires, and others go on", async () => {
    const policy = (expires) => adding(`websocket: true, expires: ${expires}`).replace("}]", "}, { host: ok.test }]");
    await guest.setPolicy(policy("2999-01-01"));
    const opened = await openWebSocket(guest);
    assert.equal(rig.requests()[0].headers.authorization, KEY);
    assert.equal(guest.recorded("credentialUse")[0].target.websocket, true);
    const [keyed, keyless] = await Promise.all(
      ["echo.test", "ok.test"].map(async (host) => {
        const socket = await guest.connectTls(ADDRESSES.web, host);
        socket.write(`GET /events HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
        await nextText(socket);
        return socket;
      }),
    );
    await guest.setPolicy(policy("2998-01-01"));
    await assertEchoes(opened);

    await guest.setPolicy(policy(new Date(Date.now() + 1500).toISOString()));
    await Promise.all([closed(opened.socket), closed(keyed)]);
    assert.match((await guest.decided("credentials[0]")).reason, /expired/);
    assert.equal(await Promise.race([closed(keyless), nextText(keyless).then(() => "open")]), "open");
    keyless.destroy();
  });

  it("another spelling of a path does not get the key once its uses are spent", async () => {
    await guest.setPolicy(adding("", "pathPrefix: /pay, maxUses: 1"));
    const paths = ["/pay", "/pay", "/Pay", "//pay", "/pay;x", "/pay%2F", "/./pay", "/other"];
    const urls = paths.map((path) => `-o /dev/null 'https://echo.test${path}'`).join(" ");
    assert.equal(await guest.curl(`--path-as-is -w '%{http_code} ' ${urls}`), "200 403 400 400 400 400 400 200 ");
    assert.equal(rig.requests().length, 2);
  });

  it("a node that is given a field which it does not know allows nothing, and says why", async () => {
    await guest.setPolicy(PLAIN);
    const opened = await openWebSocket(guest);
    const { policy } = readPolicyFile(PLAIN);
    policy.allow[0].$unknown = [{ no: 99, wireType: 0, data: Uint8Array.of(1) }];
    await guest.network.setPolicy({ ...guest.rules, policy });
    await closed(opened.socket);
    assert.match(await guest.curl(`--resolve echo.test:443:${ADDRESSES.web} https://echo.test/`), /upgrade the node/);
    assert.match(rig.warnings.splice(0)[0][1], /does not know/);
  });
});

describe("a gateway that states no features, as those of the first release do", () => {
  const older = {
    name: "an older gateway",
    setup: (build) =>
      build.onLoad({ filter: /(node-link|check-request)\.ts$/ }, ({ path }) => ({
        loader: "ts",
        contents: readFileSync(path, "utf8")
          .replace("[...POLICY_FEATURES]", "[]")
          .replace('websocket && method === "GET"', "false"),
      })),
  };
  let rig: never, guest: never, opened: never, pid: number;
  const WRITING = adding("methods: [GET, POST]");
  beforeEach(async () => {
    rig = await startRig({}, [older]);
    guest = await rig.addGuest();
    guest.secrets.set("key", KEY);
    await guest.setPolicy(WRITING);
    opened = await openWebSocket(guest);
    pid = await guest.pid();
    await rig.close();
    await rig.buildGateway();
    await rig.reopen();
  });
  afterEach(() => rig.stop());

  async function assertReplaced() {
    assert.equal(await guest.pid(), undefined);
    await closed(opened.socket);
    await assert.rejects(openWebSocket(guest), /403/);
    assert.equal(await guest.curl("https://echo.test/"), "hello from echo.test\n");
    assert.deepEqual(rig.warnings, []);
  }

  it("runs on with its connections, until it is given a policy that it would misread", async () => {
    await guest.attach();
    await assertEchoes(opened);
    assert.equal(await guest.pid(), pid);
    await guest.setPolicy(PLAIN, READING);
    await assertReplaced();
  });

  it("is replaced when it is adopted with such a policy", async () => {
    guest.rules = { ...guest.rules, policy: readPolicyFile(adding("")).policy };
    await guest.attach();
    await assertReplaced();
  });
});
