import assert from "node:assert/strict";
import fc from "fast-check";
import { createDecider, explain, readPolicyFile } from "#policy";

const under = (yaml, ceiling?) =>
  createDecider({ policy: readPolicyFile(yaml).policy, ceiling: ceiling && readPolicyFile(ceiling).policy });
const ask = (path, method = "GET", methodOverride?) => ({
  protocol: "tls",
  port: 443,
  name: "ok.test",
  request: { method, path, methodOverride },
});
const outcome = ({ allowed, rule }) => `${allowed ? "+" : "-"}${rule}`;

describe("a path with dots and doubled slashes", () => {
  it("is allowed on a whole host, and below an allowed prefix", () => {
    for (const rule of ["{host: ok.test}", "{host: ok.test, pathPrefix: /debian}"]) {
      for (const rest of ["/./InRelease", "/.", "//pool", "/%2E/a", "/a%2F.%2Fb"])
        assert.equal(outcome(under(`allow: [${rule}]`).decide(ask(`/debian${rest}`))), "+allow[0]", rest);
    }
  });

  it("never escapes a deny rule", () => {
    const decider = under("{allow: [{host: ok.test}], deny: [{host: ok.test, pathPrefix: /a/b}]}");
    const gap = fc
      .array(fc.constantFrom("/", "/./", "%2F", "/%2e/", "/.;x/", "%2f.%5c", "/%252e/"), { minLength: 1 })
      .map((parts) => parts.join(""));
    fc.assert(
      fc.property(gap, gap, (first, second) => outcome(decider.decide(ask(`/${first}a${second}b`))) === "-deny[0]"),
      { seed: 5 },
    );
  });

  it("is no prefix", () =>
    assert.throws(() => under("allow: [{host: ok.test, pathPrefix: /a/./b}]"), /cannot be a path prefix/));
});

describe("a request that overrides its method", () => {
  it("needs both methods allowed, by the ceiling too", () => {
    const only = (methods) => `allow: [{host: ok.test, methods: [${methods}]}]`;
    const patch = ask("/", "POST", "PATCH");
    assert.equal(outcome(under(only("POST, PATCH")).decide(patch)), "+allow[0]");
    assert.equal(outcome(under(only("PATCH")).decide(patch)), "-default");
    assert.match(under(only("POST")).decide(patch).reason, /overrides its method with PATCH.*methods: \[PATCH\]/);
    assert.equal(outcome(under("default: allow", only("POST")).decide(patch)), "-ceiling:default");
    assert.equal(outcome(under("{default: allow, deny: [{host: ok.test, methods: PATCH}]}").decide(patch)), "-deny[0]");
  });

  it("carries a secret only if both methods would carry it within the same limits", () => {
    const rule = (more) => `{host: ok.test, value: "{secret}", secret: key, ${more}}`;
    const decide = (...rules) =>
      outcome(under(`{default: allow, credentials: [${rules.map(rule)}]}`).decide(ask("/x", "POST", "DELETE")));
    assert.equal(decide("methods: [POST, DELETE]"), "+default");
    assert.equal(decide("methods: [POST]", "methods: [DELETE]"), "+default");
    assert.equal(decide("methods: [GET]"), "+default");
    assert.equal(decide("methods: [POST]"), "-protocol:method-override");
    assert.equal(
      decide("methods: [POST, DELETE]", "methods: [DELETE], pathPrefix: /x, maxUses: 1"),
      "-protocol:method-override",
    );
  });
});

describe("a credential that a request does not get", () => {
  const decider = under("{default: allow, credentials: [{host: ok.test, pathPrefix: /v1, username: u, secret: key}]}");
  const reason = (url, method?) => explain(decider, { url, method }).reason;

  it("is named if its methods or the scheme kept it back", () => {
    assert.match(reason("ok.test/v1/chat", "POST"), /"key" is not added: credentials\[0\] is for GET, HEAD; add POST/);
    assert.match(reason("http://ok.test/v1/chat"), /"key" is not added: it goes only over HTTPS/);
  });

  it("is not named for another path or host", () => {
    for (const url of ["ok.test/v2", "other.test/v1"]) assert.doesNotMatch(reason(url, "POST"), /key/);
    assert.doesNotMatch(reason("ok.test/v1"), /not added/);
  });
});
