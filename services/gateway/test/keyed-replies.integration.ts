import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { brotliCompressSync, constants, deflateRawSync, deflateSync, gunzipSync, gzipSync } from "node:zlib";
import { eventually } from "#testbed";
import { withGuest } from "./rig.ts";

const KEY = "sk-live-0123456789abcdef";
const POLICY = `
allow: [{ host: "*.test" }]
credentials: [{ host: store.test, value: "Bearer {secret}", secret: key }]`;
const text = (bytes) => randomBytes(bytes / 2).toString("hex");
const hash = (bytes) => createHash("sha256").update(bytes).digest("hex");

describe("a reply to a request with a key", () => {
  let rig: never, guest: never;
  withGuest((...parts) => {
    [rig, guest] = parts;
    guest.secrets.set("key", KEY);
  });
  beforeEach(() => guest.setPolicy(POLICY));

  /** Serves stored bytes with their stored label, whatever was asked for, as an object store does. */
  function store(bytes, label) {
    const handler = ({ headers }, response) => {
      const [, from = 0, to = bytes.length - 1] = /(\d+)-(\d+)/.exec(headers.range ?? "") ?? [];
      const part = bytes.subarray(Number(from), Number(to) + 1);
      const range = headers.range && { "content-range": `bytes ${from}-${to}/${bytes.length}` };
      const head = { "content-encoding": label, "content-length": part.length, etag: '"1"', date: "then", ...range };
      response.writeHead(range ? 206 : 200, head).end(part);
    };
    rig.internet.handlers.set("store.test", handler).set("open.test", handler);
  }
  async function download(host, flags = "") {
    const head = await guest.sh(`: >got; curl -sS --max-time 15 -D - -o got ${flags} https://${host}/data.gz`);
    return { head: head.out, body: readFileSync(`${guest.home}/got`) };
  }
  async function assertUnchanged(bytes, flags) {
    const [keyed, open] = [await download("store.test", flags), await download("open.test", flags)];
    assert.deepEqual([keyed.head, hash(keyed.body), hash(open.body)], [open.head, hash(bytes), hash(bytes)]);
    assert.equal(rig.requests().at(-2).headers.authorization, `Bearer ${KEY}`);
  }

  for (const [what, label, bytes] of [
    ["a small gzip file", "gzip", gzipSync("x".repeat(5000))],
    ["a large gzip file", "gzip", gzipSync(text(4_000_000))],
    ["two gzip members", "gzip", Buffer.concat([gzipSync("one"), gzipSync("two")])],
    ["brotli", "br", brotliCompressSync(text(1000))],
    ["deflate", "deflate", deflateSync(text(1000))],
    ["deflate with no wrapper", "deflate", deflateRawSync("x".repeat(1000))],
    ["two codings", "gzip, br", brotliCompressSync(gzipSync(text(1000)))],
    ["a file that only claims to be gzip", "gzip", Buffer.from("plain text")],
    ["a file labelled UTF-8", "UTF-8", Buffer.from("plain text")],
    ["a file labelled aws-chunked", "gzip,aws-chunked", gzipSync("text")],
  ]) {
    it(`has the same head and bytes as with no key: ${what}`, async () => {
      store(bytes, label);
      for (const flags of ["--http1.1", "--http2"]) await assertUnchanged(bytes, flags);
    });
  }

  it("has the same bytes for each range of a gzip file", async () => {
    const bytes = gzipSync(text(400_000));
    store(bytes, "gzip");
    for (const [from, to] of [
      [0, 0],
      [0, 99_999],
      [100_000, 199_999],
    ])
      await assertUnchanged(bytes.subarray(from, to + 1), `-r ${from}-${to}`);
  });

  it("passes a gzip file that unpacks to more than the gateway's memory", async function () {
    this.timeout(60_000);
    const bytes = Buffer.concat(Array(40).fill(gzipSync(Buffer.alloc(8 * 2 ** 20))));
    store(bytes, "gzip");
    assert.equal(hash((await download("store.test", "--max-time 50")).body), hash(bytes));
  });

  it("is refused once it has unpacked to far more than any file does", async function () {
    this.timeout(60_000);
    store(gzipSync(Buffer.concat(Array(200).fill(gzipSync(Buffer.alloc(8 * 2 ** 20))))), "gzip, gzip");
    assert.match((await download("store.test")).head, /paddock-rule: upstream:encoding|curl: \(\d+\)/i);
    assert.match((await guest.decided("upstream:encoding")).reason, /unpacks to/);
  });

  it("is cut before a key that comes late in a compressed body, with a record", async () => {
    const bytes = gzipSync(`${text(2_000_000)}${KEY}${text(1000)}`);
    const readable = ({ body }) => gunzipSync(body, { finishFlush: constants.Z_SYNC_FLUSH }).toString();
    store(bytes, "gzip");
    assert.ok(readable(await download("open.test")).includes(KEY));
    for (const flags of ["--http1.1", "--http2"]) {
      const got = await download("store.test", flags);
      assert.match(got.head, /curl: \(\d+\)/);
      assert.deepEqual(
        [hash(got.body), readable(got).includes(KEY.slice(0, 4))],
        [hash(bytes.subarray(0, got.body.length)), false],
      );
    }
    assert.equal((await guest.decided("upstream:echo")).allowed, false);
  });

  it("is decoded and masked if the key comes early, with a record", async () => {
    store(gzipSync(`before ${KEY} after`), "gzip");
    const { head, body } = await download("store.test");
    assert.deepEqual([/content-encoding/.test(head), `${body}`], [false, `before ${"*".repeat(KEY.length)} after`]);
    await eventually(() => guest.recorded("replyMasked").some(({ target }) => target.path === "/data.gz"));
  });

  it("never shows a key from a gzip file whose checksum is wrong", async () => {
    const bytes = gzipSync(`${KEY} ${"x".repeat(100)}`);
    store(bytes.fill(0, bytes.length - 8), "gzip");
    assert.match(`${(await download("store.test")).body}`, /^Paddock: .*upstream:encoding/);
  });

  it("was asked for with the guest's own codings, less those that cannot be searched", async () => {
    for (const value of ["", "gzip;q=1.0, identity;q=0.5", "zstd, br;q=0.5, *;q=0.1"])
      await guest.curl(`-H 'Accept-Encoding:${value}' -o /dev/null https://store.test/`);
    assert.deepEqual(
      rig.requests().map(({ headers }) => [headers["accept-encoding"], headers["grpc-accept-encoding"]]),
      [undefined, "gzip;q=1.0, identity;q=0.5", "br;q=0.5"].map((value) => [value, undefined]),
    );
    await eventually(() => guest.recorded("decision").some(({ reason }) => /Accept-Encoding/i.test(reason)));
  });

  describe("under E2B's header rules", () => {
    async function echoed(headers, body) {
      const rules = Object.entries(headers).map(([header, value], index) => {
        const secret = `e2b-header-${String(index).padStart(32, "0")}`;
        guest.secrets.set(secret, value);
        return { host: "e2b.test", header, value: "{secret}", secret };
      });
      await guest.setPolicy(JSON.stringify({ allow: [{ host: "e2b.test" }], credentials: rules }));
      rig.internet.handlers.set("e2b.test", (_, response) => response.writeHead(200, { "X-Acme-Id": "7" }).end(body));
      const reply = await guest.curl("-i https://e2b.test/");
      for (const [header, value] of Object.entries(headers))
        assert.equal(rig.requests()[0].headers[header.toLowerCase()], value);
      assert.match(reply, /x-acme-id: 7/);
      return reply.split("\r\n\r\n")[1];
    }

    it("keeps the bytes that equal a short value, a version or a type", async () => {
      const body = '{"org":"acme","id":1041,"created":"2023-06-01","type":"application/json","in":"production"}';
      const headers = {
        "X-Org": "acme",
        "X-Try": "1",
        "Anthropic-Version": "2023-06-01",
        "Content-Type": "application/json",
        "X-Env": "production",
      };
      assert.equal(await echoed(headers, body), body);
      assert.deepEqual(guest.recorded("replyMasked"), []);
    });

    it("has the token after a scheme masked, and a key under any name", async () => {
      const headers = { Authorization: "Bearer made-up-key-123", "X-Mine": "a1b2c3d4e5", "X-Api-Key": "plainword" };
      assert.equal(
        await echoed(headers, "made-up-key-123 a1b2c3d4e5 plainword"),
        "*************** ********** *********",
      );
    });
  });
});
