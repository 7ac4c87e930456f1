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

  it("says what is wrong with a URL, a damaged file and a missing home", () => {
    assert.throws(() => findEndpoint({ url: "localhost:7420" }), { code: "invalid_argument", message: /not a URL/ });
    writeFileSync(endpointFile(home), '{"apiKey": pdk_home');
    assert.throws(findEndpoint, (error) => /not JSON/.test(error.message) && !error.message.includes("pdk_"));
    rmSync(endpointFile(home));
    assert.throws(findEndpoint, { code: "not_running", message: /paddock up/ });
  });
});
