import assert from "node:assert/strict";
import type { Rig } from "../rig/index.ts";
import { connectAsE2b, send } from "../rig/send.ts";

export function e2bPortTests(rig: Rig) {
  async function control(key, path: string, body?: object) {
    const options = { method: body ? "POST" : "GET", headers: { "x-api-key": key.secret }, body: JSON.stringify(body) };
    return (await fetch(rig.url + path, options)).json();
  }
  /** The rig's node has no guests, so a visitor is known to be let in by the 502 of a sandbox that is paused. */
  async function pausedSandbox(key, client, options = {}) {
    const made = await control(key, "/sandboxes", { timeout: 600, ...options });
    await client.sandbox(made.sandboxID).suspend();
    return made;
  }
  const statusFor = async (headers, url = rig.url) => (await send(url, { headers })).slice(0, 3);
  const hostOf = ({ sandboxID, domain }, port = 8000) => ({ host: `${port}-${sandboxID}.${domain}` });

  it("open at the host that a create gave, and in no way to the id alone", async () => {
    const { key, client } = await rig.tenant();
    const [made, other] = [await pausedSandbox(key, client), await pausedSandbox(key, client)];
    const { sandboxID } = made;
    assert.equal(await statusFor(hostOf(made)), "502");
    const byHeader = { "e2b-sandbox-id": sandboxID, "e2b-sandbox-port": 8000 };
    const byIdAlone = [byHeader, hostOf({ sandboxID, domain: "localhost" })];
    for (const headers of byIdAlone) {
      assert.equal(await statusFor(headers), "403");
      // The replica has PADDOCK_E2B_PORTS=open.
      assert.equal(await statusFor(headers, rig.replicaUrl), "502");
      assert.equal(await statusFor({ ...headers, "e2b-traffic-access-token": made.trafficAccessToken }), "502");
    }
    assert.equal(await statusFor(hostOf({ sandboxID, domain: other.domain })), "403");
    assert.equal(await statusFor({ ...byHeader, host: other.domain }), "403");
    assert.equal(await statusFor(hostOf(made, 49_983)), "401");
    assert.equal(await statusFor(hostOf(made, 49_999)), "401");
    assert.equal(
      await statusFor(hostOf(await pausedSandbox(key, client, { network: { allowPublicTraffic: false } }))),
      "403",
    );
  });

  it("have a host that a key with `read` never learns", async () => {
    const { key, client } = await rig.tenant();
    const { sandboxID, domain } = await pausedSandbox(key, client);
    const reader = await client.keys.create({ scope: "read" });
    const paths = [`/sandboxes/${sandboxID}`, "/v2/sandboxes"];
    const seen = JSON.stringify([
      await Promise.all(paths.map((path) => control(reader, path))),
      await connectAsE2b(rig, reader, sandboxID),
    ]);
    assert.ok(seen.includes(sandboxID) && !seen.includes(domain.split(".")[0]), seen);
    assert.equal((await control(key, paths[0])).domain, domain);
  });

  it("have a host for each key that connects, which lasts until that key is revoked", async () => {
    const { key, client } = await rig.tenant();
    const made = await pausedSandbox(key, client);
    const guest = await client.keys.create({ scope: "manage" });
    const theirs = await connectAsE2b(rig, guest, made.sandboxID);
    assert.equal((await connectAsE2b(rig, key, made.sandboxID)).domain, made.domain);
    await client.sandbox(made.sandboxID).suspend();
    assert.deepEqual([await statusFor(hostOf(theirs)), await statusFor(hostOf(made))], ["502", "502"]);
    await client.keys.revoke(guest.id);
    assert.deepEqual([await statusFor(hostOf(theirs)), await statusFor(hostOf(made))], ["401", "502"]);
  });
}
