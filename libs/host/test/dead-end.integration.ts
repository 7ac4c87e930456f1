import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { closeSync, read, readlinkSync, writeSync } from "node:fs";
import { promisify } from "node:util";
import { createDeadEnd, guestLink, type NetworkNamespace, openTap, readDropCounts } from "#host";
import { eventually } from "#testbed";

const virtioHeaderBytes = 10;
const mac = (text: string) => Buffer.from(text.replaceAll(":", ""), "hex");

/** One UDP datagram to port 9999, as the guest's network card would hand it over. */
function datagram(text: string, changes = {}) {
  const { guestAddress, hostAddress, guestMac, hostMac } = guestLink;
  const { from = guestAddress, to = hostAddress, fromMac = guestMac, toMac = hostMac, type = "0800" } = changes;
  const packet = Buffer.concat([Buffer.alloc(28), Buffer.from(text)]);
  packet.set([0x45, 0, 0, packet.length, 0, 0, 0, 0, 64, 17, 0, 0, ...`${from}.${to}`.split(".").map(Number)]);
  let sum = 0;
  for (let at = 0; at < 20; at += 2) sum += packet.readUInt16BE(at);
  packet.writeUInt16BE(0xffff - (sum % 0xffff), 10);
  for (const [index, field] of [9998, 9999, packet.length - 20].entries()) packet.writeUInt16BE(field, 20 + 2 * index);
  return Buffer.concat([Buffer.alloc(virtioHeaderBytes), mac(toMac), mac(fromMac), Buffer.from(type, "hex"), packet]);
}

describe("the dead-end namespace", () => {
  const unwanted = {
    tagged: { type: "810000000800" },
    "other MAC": { fromMac: "06:00:00:00:00:99" },
    "other address": { from: "203.0.113.9" },
    broadcast: { toMac: "ff:ff:ff:ff:ff:ff" },
  };
  let namespace: NetworkNamespace;
  let tap = -1;

  beforeEach(async () => {
    namespace = await createDeadEnd({ uid: 70_000, signal: AbortSignal.timeout(15_000) });
    tap = openTap(namespace, guestLink.tap);
  });

  afterEach(() => {
    closeSync(tap);
    namespace.close();
  });

  /** Sends the unwanted datagrams and then a plain one, and returns those that reach a decoy on the host's end. */
  async function delivered() {
    const decoy = createSocket({ type: "udp4", lookup: (address, _, done) => done(null, address, 4) });
    const texts: string[] = [];
    namespace.enter(() => decoy.on("message", (text) => texts.push(String(text))).bind(9999));
    for (const [name, changes] of Object.entries(unwanted)) writeSync(tap, datagram(name, changes));
    writeSync(tap, datagram("plain"));
    await eventually(() => texts.includes("plain"));
    await once(decoy.close(), "close");
    return texts;
  }

  it("has two links and no route out, and leaves the caller where it was", async () => {
    const home = readlinkSync("/proc/self/ns/net");
    const list = async (what: string) => JSON.parse(await namespace.run("ip", ["-json", what]));
    assert.deepEqual(
      (await list("link")).map((link) => link.ifname),
      ["lo", "tap0"],
    );
    assert.deepEqual(
      (await list("route")).map((route) => route.dst),
      ["10.213.0.0/30"],
    );
    assert.throws(() => namespace.enter(() => assert.fail("inside")), /inside/);
    assert.equal(readlinkSync("/proc/self/ns/net"), home);
  });

  it("drops and counts tagged frames, forged sources and what the link never carries", async () => {
    writeSync(tap, datagram("IPv6's type", { type: "86dd" }));
    writeSync(tap, datagram("multicast", { to: "224.0.0.251" }));
    assert.deepEqual(await delivered(), ["plain"]);
    assert.deepEqual(await readDropCounts(namespace), { vlan: 1, forged: 2, other: 3 });
  });

  it("control: without the filter the same frames arrive", async () => {
    await namespace.run("nft", ["delete", "table", "netdev", "link"]);
    await namespace.run("ip", ["route", "add", "203.0.113.9", "dev", guestLink.tap]);
    assert.deepEqual(await delivered(), [...Object.keys(unwanted), "plain"]);
  });

  it("answers every datagram for the outside with a refusal", async () => {
    await eventually(async () => (await namespace.run("ip", ["link", "show", guestLink.tap])).includes("state UP"));
    for (let sent = 0; sent < 100; sent++) {
      writeSync(tap, datagram("query", { to: "203.0.113.53" }));
      const { buffer } = await promisify(read)(tap, Buffer.alloc(1600), 0, 1600, null);
      const packet = buffer.subarray(virtioHeaderBytes + 14);
      assert.deepEqual([packet[9], packet[20], packet[21]], [1, 3, 13], "ICMP, unreachable, prohibited");
    }
  });

  it("cannot be entered once it is closed", () => {
    namespace.close();
    assert.throws(() => namespace.enter(() => {}), { code: "sandbox_gone" });
  });
});
