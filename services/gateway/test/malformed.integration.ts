import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { Duplex, PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import packet from "dns-packet";
import fc from "fast-check";
import { eventually } from "#testbed";
import { ADDRESSES } from "#testbed/internet";
import { closed, withGuest } from "./rig.ts";
import { clientHello, damaged } from "./samples.ts";

const { web } = ADDRESSES;
const LARGE = 32 * 2 ** 20;
const DNS = packet.encode({ type: "query", id: 1, questions: [{ name: "ok.test", type: "A" }] });
const HTTP1 = [
  "POST /upload HTTP/1.1\r\nHost: ok.test\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nA: b\r\n\r\nGET /echo HTTP/1.1\r\nHost: ok.test\r\n\r\n",
  "GET / HTTP/1.1\r\nHost: ok.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
].map((text) => Buffer.from(text));
// The preface, empty settings, and a POST for ok.test with a body.
const HTTP2 = Buffer.concat([
  Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
  Buffer.from(
    "000000040000000000 00000c010400000001 838784 01076f6b2e74657374 000001000100000001 78".replaceAll(" ", ""),
    "hex",
  ),
]);

describe("a gateway under malformed input and floods", function () {
  this.timeout(60_000);
  let rig: never, guest: never;
  withGuest((...parts) => ([rig, guest] = parts));
  let pid: number;
  before(async () => {
    guest.secrets.set("key", "a-secret-key");
    await guest.setPolicy(
      "allow: [{ host: ok.test }]\ncredentials: [{ host: ok.test, username: u, secret: key, methods: [GET, POST] }]",
    );
    await guest.curl("https://ok.test/");
    pid = await guest.pid();
  });
  // Its cgroup would have ended it for using too much memory.
  afterEach(async () => {
    assert.equal(await guest.curl("https://ok.test/"), "hello from ok.test\n");
    assert.equal(await guest.pid(), pid);
    assert.ok(rig.internet.seen.every(({ kind, host }) => kind !== "dns" || host === "ok.test"));
  });

  it("refuses connections past its cap, and recovers", async () => {
    const sockets = [];
    for (let count = 0; count < 1030; count++)
      sockets.push((await guest.connect(web, 443).catch(() => undefined))?.resume());
    await eventually(() =>
      [...guest.recorded("decision"), ...guest.recorded("summary")].some(({ rule }) => rule === "limit:connections"),
    );
    assert.ok(sockets.filter((socket) => socket && !socket.destroyed).length > 1000);
    for (const socket of sockets) socket?.destroy();
    await eventually(async () => (await guest.curl("https://ok.test/")).startsWith("hello"));
  });

  const secured = (protocol) => async () => {
    const socket = await guest.connectTls(web, "ok.test", { ALPNProtocols: [protocol] });
    await once(socket, "secureConnect");
    return socket;
  };
  for (const [what, open, sample] of [
    ["DNS over TCP", () => guest.connect(web, 53), async () => [Buffer.concat([Buffer.of(0, DNS.length), DNS])]],
    ["TLS", () => guest.connect(web, 443), async () => [await clientHello("ok.test")]],
    ["HTTP/1.1", () => guest.connect(web, 80), async () => HTTP1],
    ["HTTP/2", () => guest.connect(web, 80), async () => [HTTP2]],
    ["HTTP/1.1 inside TLS", secured("http/1.1"), async () => HTTP1],
    ["HTTP/2 inside TLS", secured("h2"), async () => [HTTP2]],
  ]) {
    it(`stays up under damaged ${what}`, async () => {
      const cases = fc.sample(fc.tuple(damaged(await sample()), fc.nat(30), fc.boolean()), {
        seed: 5,
        numRuns: Number(process.env.PADDOCK_FUZZ_RUNS ?? 200),
      });
      while (cases.length > 0) {
        const batch = cases.splice(0, 25).map(async ([bytes, lingerMs, politely]) => {
          const socket = await open();
          socket.resume().write(bytes);
          setTimeout(() => (politely ? socket.end() : socket.destroy()), lingerMs);
          // Broken framing takes the gateway seconds to notice.
          if (what.startsWith("HTTP/2")) setTimeout(() => socket.destroy(), 300);
          await closed(socket);
        });
        await Promise.all(batch);
      }
    });
  }

  it("closes a connection whose HTTP/2 framing is broken, and keeps one whose guest has stopped reading", async () => {
    const opens = [() => guest.connect(web, 80), secured("h2")];
    const stalled = await Promise.all(
      opens.map(async (open, index) => {
        const socket = await open();
        const createConnection = () => Duplex.from({ readable: socket.pipe(valve), writable: socket });
        const valve = new PassThrough();
        const settings = { initialWindowSize: 2 ** 30 };
        const session = connectHttp2(`${index ? "https" : "http"}://ok.test`, { createConnection, settings });
        await once(session, "connect");
        session.setLocalWindowSize(2 ** 30);
        const reply = session.request({ ":path": `/bytes?count=${LARGE}` });
        await once(reply, "response");
        socket.unpipe(valve).pause();
        return async () => {
          socket.pipe(valve);
          assert.equal((await buffer(reply)).length, LARGE);
          session.destroy();
        };
      }),
    );
    const dataOnStreamZero = Buffer.from("00000100000000000078", "hex");
    for (const _ of ["while the others stall", "and for as long again"]) {
      const sockets = await Promise.all(opens.map((open) => open()));
      for (const socket of sockets) socket.resume().write(Buffer.concat([HTTP2, dataOnStreamZero]));
      await Promise.all(sockets.map(closed));
    }
    for (const readOn of stalled) await readOn();
  });

  it("stays up under damaged DNS over UDP", async () => {
    const socket = guest.datagrams();
    for (const bytes of fc.sample(damaged([DNS]), { seed: 5, numRuns: 600 }))
      await new Promise((sent) => socket.send(bytes, 53, web, sent));
    await guest.decided("protocol:malformed-dns");
  });

  it("sums up a flood of denials, and loses none from the count", async () => {
    const socket = guest.datagrams();
    const flood = packet.encode({ type: "query", id: 1, questions: [{ name: "flood.test", type: "A" }] });
    await guest.setPolicy("allow: [{ host: ok.test }]");
    for (let sent = 0; sent < 2500; sent++) await Promise.all([once(socket, "message"), socket.send(flood, 53, web)]);
    const summed = () =>
      guest
        .recorded("summary")
        .reduce((sum, each) => sum + (each.destination === "flood.test" ? Number(each.count) : 0), 0);
    await eventually(() => guest.recorded("decision").length + summed() === 2500);
    assert.ok(summed() > 0);
  });
});
