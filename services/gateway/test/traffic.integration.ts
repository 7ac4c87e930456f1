import assert from "node:assert/strict";
import { once } from "node:events";
import { eventually } from "#testbed";
import { ADDRESSES } from "#testbed/internet";
import { startRig } from "./rig.ts";

/** A datagram of 972 bytes, with its UDP and IP headers. */
const PACKET = 1000n;

describe("a VM's traffic", () => {
  let rig: never, guest: never, socket: never;
  before(async () => {
    rig = await startRig({ PADDOCK_TRAFFIC_SECONDS: "1" });
    guest = await rig.addGuest();
    // One flow throughout, since a gateway needs its node-manager for a new one.
    socket = guest.datagrams();
    await guest.setPolicy(`allow: [{ cidr: ${ADDRESSES.raw}, ports: [7] }, { host: ok.test }]`);
  });
  after(() => {
    socket.close();
    return rig.stop();
  });

  async function echo(count: number) {
    for (let sent = 0; sent < count; sent++) {
      socket.send(Buffer.alloc(972), 7, ADDRESSES.raw);
      await once(socket, "message");
    }
  }
  const totals = () => [guest.traffic.at(-1)?.egressBytes, guest.traffic.at(-1)?.ingressBytes];
  const reaches = (packets: bigint) =>
    eventually(() => assert.deepEqual(totals(), [packets * PACKET, packets * PACKET]));

  it("is counted to the byte, without lookups, and dated before the interval's end", async () => {
    await guest.sh("getent hosts ok.test");
    await echo(5);
    await reaches(5n);
    assert.equal(guest.traffic.at(-1).timeMs % 1000, 999);
  });

  it("is counted on while the node-manager is away, and when the gateway dies meanwhile", async () => {
    await rig.close();
    await echo(3);
    await rig.reopen();
    await guest.attach();
    await reaches(8n);

    await rig.close();
    await echo(2);
    process.kill(await guest.pid(), "SIGKILL");
    await eventually(async () => (await guest.pid()) === undefined);
    await rig.reopen({ PADDOCK_TRAFFIC_SECONDS: "3600" });
    await guest.attach();
    await echo(1);
    await rig.close();
    await reaches(11n);
    await rig.reopen({ PADDOCK_TRAFFIC_SECONDS: "3600" });
    await guest.attach();
  });

  it("is read once more when the VM has ended", async () => {
    await guest.sh("head -c 300000 /dev/zero >body");
    await guest.curl("-H Expect: --data-binary @body https://ok.test/upload");
    await guest.curl("-o /dev/null https://ok.test/bytes?count=900000");
    guest.end();
    await eventually(() => {
      const [egress, ingress] = totals().map((bytes) => Number(bytes - 11n * PACKET));
      assert.ok(egress > 300_000 && egress < 450_000 && ingress > 900_000 && ingress < 1_200_000, `${totals()}`);
    });
  });
});
