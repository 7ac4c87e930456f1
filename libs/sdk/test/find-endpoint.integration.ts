import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { endpointFile, findEndpoint } from "#sdk";

describe("finding the server", () => {
  const saved = process.env;
  const own = { url: "http://127.0.0.1:7420", apiKey: "pdk_home" };
  let home: string;
  beforeEach(() => {
    home = mkdtempSync(join(tmpdir(), "paddock-endpoint-"));
    process.env = { PADDOCK_HOME: home };
    writeFileSync(endpointFile(home), JSON.stringify({ version: 1, ...own }));
  });
  afterEach(() => {
    process.env = saved;
    rmSync(home, { recursive: true });
  });

  it("takes the options, then the environment, then the home", () => {
    assert.deepEqual(findEndpoint(), own);
    Object.assign(process.env, { PADDOCK_URL: "https://a.test", PADDOCK_API_KEY: "pdk_a" });
    assert.deepEqual(findEndpoint(), { url: "https://a.test", apiKey: "pdk_a" });
    assert.deepEqual(findEndpoint({ apiKey: "pdk_b" }), { url: "https://a.test", apiKey: "pdk_b" });
  });

  it("gives the home's key to no other server", () => {
    assert.equal(findEndpoint({ url: "http://localhost:7420/" }).apiKey, own.apiKey);
    assert.throws(() => findEndpoint({ url: "http://127.0.0.1:7421" }), { code: "unauthenticated" });
  });

  it("sends no key in plain text beyond loopback, unless it is told that the network is encrypted", () => {
    const find = (url) => findEndpoint({ url, apiKey: "pdk_a" }).url;
    for (const url of ["http://a.test:7420", "HTTP://192.0.2.1", "http://localhost:1,http://127.0.0.1.a.test"]) {
      assert.throws(() => find(url), { code: "permission_denied", message: /in the clear; use https/ }, url);
    }
    for (const url of ["http://localhost:1", "http://127.0.0.2:1", "http://[::1]:1"]) assert.equal(find(url), url);
    process.env.PADDOCK_ALLOW_HTTP = "true";
    assert.equal(find("http://a.test:7420"), "http://a.test:7420");
  });

  it("says what is wrong with a URL, a damaged file and a missing home", () => {
    assert.throws(() => findEndpoint({ url: "localhost:7420" }), { code: "invalid_argument", message: /not a URL/ });
    writeFileSync(endpointFile(home), '{"apiKey": pdk_home');
    assert.throws(findEndpoint, (error) => /not JSON/.test(error.message) && !error.message.includes("pdk_"));
    rmSync(endpointFile(home));
    assert.throws(findEndpoint, { code: "not_running", message: /paddock up/ });
  });
});
