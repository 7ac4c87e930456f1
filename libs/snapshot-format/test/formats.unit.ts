import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import fc from "fast-check";
import {
  commandTypes,
  decodeCommands,
  encodeCommand,
  openPart,
  PART_BYTES,
  parseManifest,
  STREAM_HEADER,
  sha256,
  writeParts,
} from "#snapshot-format";

describe("sealed parts", () => {
  const place = { key: randomBytes(32), snapshotId: "snap-1" };

  async function seal(chunks: Buffer[]) {
    const parts: Buffer[] = [];
    const put = async (_index: number, sealed: Buffer) => void parts.push(sealed);
    return { parts, ...(await writeParts(Readable.from(chunks), { ...place, atOnce: 2, put })) };
  }

  it("give back the stream, whether or not it ends at the end of a part", async () => {
    for (const [length, count] of [
      [1, 1],
      [PART_BYTES, 1],
      [PART_BYTES + 1, 2],
    ]) {
      const data = randomBytes(length);
      const { parts, partHashes, storedBytes } = await seal([data.subarray(0, 5), data.subarray(5)]);
      assert.deepEqual([parts.length, Number(storedBytes)], [count, Buffer.concat(parts).length]);
      const opened = parts.map((part, index) => openPart(part, { ...place, index, hash: partHashes[index] }));
      assert.ok(data.equals(Buffer.concat(opened)));
    }
  });

  it("open in no other place and with no change, even under a matching hash", async () => {
    const [part] = (await seal([Buffer.from("some data")])).parts;
    const changed = Buffer.from(part);
    changed[0] ^= 1;
    const open = (sealed: Buffer, other = {}) =>
      openPart(sealed, { ...place, index: 0, hash: sha256(sealed), ...other });
    assert.equal(open(part).toString(), "some data");
    for (const other of [{ index: 1 }, { snapshotId: "snap-2" }, { key: randomBytes(32) }, { hash: sha256(changed) }]) {
      assert.throws(() => open(part, other), { code: "snapshot_damaged" });
    }
    for (const bad of [changed, part.subarray(0, 4)]) assert.throws(() => open(bad), { code: "snapshot_damaged" });
  });
});

describe("a send stream", () => {
  async function decode(...chunks: Buffer[]) {
    const commands = [];
    for await (const batch of decodeCommands(Readable.from(chunks))) commands.push(...batch);
    return commands;
  }

  it("reads the same wherever its chunks end", () =>
    fc.assert(
      fc.asyncProperty(fc.array(fc.uint8Array()), fc.nat(), async (writes, split) => {
        const datas = writes.map((data) => Buffer.from(data));
        const stream = Buffer.concat([
          STREAM_HEADER,
          ...datas.map((data) => encodeCommand(commandTypes.write, { data })),
        ]);
        const commands = await decode(
          stream.subarray(0, split % stream.length),
          stream.subarray(split % stream.length),
        );
        assert.deepEqual(
          commands.map(({ attributes }) => attributes.data),
          datas,
        );
      }),
      { seed: 1 },
    ));

  it("is refused with a path given twice, an attribute cut short or a huge command", async () => {
    const once = encodeCommand(commandTypes.unlink, { path: "disk" });
    const withBody = (body: Buffer, length = body.length) => {
      const command = Buffer.concat([once.subarray(0, 10), body]);
      command.writeUInt32LE(length);
      return decode(STREAM_HEADER, command);
    };
    const body = once.subarray(10);
    assert.equal((await withBody(body)).length, 1);
    await assert.rejects(withBody(Buffer.concat([body, body])), /twice/);
    for (const length of [2, 6]) await assert.rejects(withBody(body.subarray(0, length)), /cut short/);
    await assert.rejects(withBody(body, 2 ** 31), /has a command of/);
  });
});

describe("a manifest", () => {
  it("from a newer release is incompatible, not damaged", () => {
    assert.throws(() => parseManifest('{"version":2}'), { code: "snapshot_incompatible" });
  });
});
