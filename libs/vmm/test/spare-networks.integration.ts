import assert from "node:assert/strict";
import { eventually } from "#testbed";
import { keepSpareNetworks } from "../src/spare-networks.ts";

const signal = new AbortController().signal;
const ownerOf = async (namespace) =>
  JSON.parse(await namespace.run("ip", ["-json", "-details", "link", "show", "tap0"]))[0].linkinfo.info_data.user;

describe("a node's spare networks", () => {
  it("serve once each, with the tap given to the VM's uid, and are made again", async () => {
    const furnished = [];
    const spares = keepSpareNetworks({ count: 2, furnish: async (namespace) => void furnished.push(namespace) });
    await eventually(() => furnished.length === 2);
    assert.equal(await ownerOf(furnished[0]), "root");

    const taken = await Promise.all([70_000, 70_001, 70_002].map((uid) => spares.take({ uid, signal })));
    assert.deepEqual(
      taken.map((namespace) => furnished.indexOf(namespace)),
      [0, 1, -1],
    );
    assert.deepEqual(await Promise.all(taken.map(ownerOf)), [70_000, 70_001, 70_002]);

    await eventually(() => furnished.length === 4);
    spares.close();
    assert.throws(() => furnished[3].enter(() => {}), { code: "sandbox_gone" });
    for (const namespace of taken) namespace.close();
  });
});
