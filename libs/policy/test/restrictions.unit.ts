import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { createDecider, explain, featuresOf, normalisePolicy, readPolicyFile, writePolicyFile } from "#policy";
import { checkPolicy, diffPolicies, suggestPolicy, Traffic } from "#policy/analysis";
import { EgressProtocol, EgressRecordSchema } from "#proto/events/v1/egress_pb";
import { PolicySchema } from "#proto/events/v1/policy_pb";

const read = (text) => readPolicyFile(text).policy;
const allowing = (terms = "") => `allow: [{ host: a.test, ${terms} }]\n`;
const adding = (...rules) =>
  `${allowing()}credentials: [${rules.map((terms) => `{ host: a.test, value: "{secret}", ${terms} }`)}]`;

/** The denying rule, or "allowed" with the secrets that go along. */
function outcome(policy, { path = "/", websocket = false, ceiling = undefined } = {}) {
  const decider = createDecider({ policy: read(policy), ceiling: ceiling && read(ceiling) });
  const flow = { protocol: "tls", name: "a.test", port: 443, request: { method: "GET", path, websocket } };
  const verdict = decider.decide(flow);
  return verdict.allowed ? ["allowed", ...decider.credentialsFor(flow).map(({ id }) => id)].join(" ") : verdict.rule;
}

describe("a WebSocket", () => {
  const opening = (policy, more?) => outcome(policy, { websocket: true, ...more });

  for (const [terms, expected] of [
    ["methods: [GET, HEAD]", "default"],
    ["methods: [GET, OPTIONS, PROPFIND]", "default"],
    ["websocket: false", "default"],
    ["methods: [GET], websocket: true", "allowed"],
    ["methods: [GET, POST]", "allowed"],
    ["", "allowed"],
  ]) {
    it(`under a rule or a ceiling with { ${terms} } is ${expected === "allowed" ? expected : "denied"}`, () => {
      assert.equal(outcome(allowing(terms)), "allowed");
      assert.equal(opening(allowing(terms)), expected);
      const ceiling = allowing(terms);
      assert.equal(opening(allowing("websocket: true"), { ceiling }), expected.replace("default", "ceiling:default"));
    });
  }

  it("gets no key from a credential that only reads, unless that says so", () => {
    assert.equal(opening(adding("id: k, secret: k")), "credentials[0]");
    assert.equal(opening(adding("id: k, secret: k, methods: [GET, POST], websocket: false")), "credentials[0]");
    assert.equal(opening(adding("id: k, secret: k, websocket: true")), "allowed k");
    assert.equal(opening(adding("id: k, secret: k, methods: [GET, POST]")), "allowed k");
  });

  it("does not pass from a limited credential to a wider one", () => {
    const policy = adding("id: wide, secret: k, methods: [GET, POST]", "secret: k, pathPrefix: /a, maxUses: 1");
    assert.equal(opening(policy, { path: "/a" }), "credentials[1]");
    assert.equal(opening(policy, { path: "/b" }), "allowed wide");
  });

  it("is denied by a deny rule for GET", () => {
    assert.equal(opening(`${allowing()}deny: [{ host: a.test, methods: [GET] }]`), "deny[0]");
  });

  it("has a key that a file keeps, and that is refused where it would mean nothing", () => {
    for (const text of [allowing("methods: GET, websocket: Yes"), adding("secret: k, websocket: false")]) {
      assert.match(writePolicyFile(read(text)), /websocket: (true|false)/);
      assert.deepEqual(read(writePolicyFile(read(text))), read(text));
    }
    for (const [text, message] of [
      ["deny: [{ host: a.test, websocket: true }]", /"websocket: false" on the rule that allows/],
      ["allow: [{ cidr: 203.0.113.7, websocket: false }]", /needs a "host" rule/],
      [allowing("intercept: false, websocket: false"), /without interception/],
      [allowing("methods: POST, websocket: true"), /begins with a GET/],
      [adding("secret: k, methods: POST, websocket: true"), /begins with a GET/],
      [allowing("websockets: true"), /did you mean "websocket"/],
    ]) {
      assert.throws(() => read(text), { code: "invalid_policy", message });
    }
  });

  it("is known to explain, check and diff", () => {
    const [reading, both] = [read(allowing("methods: GET")), read(allowing("methods: GET, websocket: true"))];
    const explained = (policy, url) => explain(createDecider({ policy }), { url });
    assert.equal(explained(reading, "https://a.test/feed").allowed, true);
    assert.match(explained(reading, "wss://a.test/feed").reason, /^WebSocket .* pathPrefix: "\/feed", websocket: true/);
    assert.equal(explained(both, "ws://a.test/feed").allowed, true);

    const codes = (policy) => checkPolicy(policy).map(({ code }) => code);
    assert.deepEqual([codes(reading), codes(both)], [[], ["websocket"]]);
    assert.deepEqual(codes(read(adding("secret: k, pathPrefix: /a, websocket: true"))), ["credential-writes"]);

    const diff = (before, after) => diffPolicies(before, after).map(({ kind, example }) => `${kind} ${example}`);
    assert.deepEqual([diff(reading, both), diff(both, reading)], [["websocket GET wss://a.test/"], []]);
    assert.deepEqual(diff(read(adding("secret: k")), read(adding("secret: k, websocket: true"))), [
      'credential GET wss://a.test/ with the secret "k"',
      "websocket GET wss://a.test/",
    ]);
  });

  it("is suggested only where one was seen", () => {
    const traffic = new Traffic();
    for (const [method, path, websocket] of [
      ["GET", "/api"],
      ["POST", "/api"],
      ["GET", "/docs"],
      ["GET", "/docs/live", true],
    ]) {
      const target = { protocol: EgressProtocol.HTTPS, host: "a.test", port: 443, method, path, websocket };
      traffic.add(create(EgressRecordSchema, { kind: { case: "decision", value: { target, allowed: true } } }));
    }
    const policy = writePolicyFile(suggestPolicy(traffic, read(allowing())).policy);
    assert.deepEqual(
      ["/api", "/docs", "/docs/live"].map((path) => opening(policy, { path })),
      ["default", "default", "allowed"],
    );
  });
});

describe("another spelling of a path", () => {
  const spellings = ["/Pay/now", "//pay/now", "/pay;v=1/now", "/pay%2Fnow", "/pay./now", "/%2570ay/now", "/pay%20/now"];
  const wide = "id: wide, secret: k";

  for (const terms of ["secret: k, maxUses: 1", "secret: k, expires: 2001-01-01", "secret: weaker"]) {
    it(`does not get the wider rule's key in place of { ${terms} }`, () => {
      const policy = adding(wide, `id: narrow, pathPrefix: /pay, ${terms}`);
      for (const path of spellings) assert.equal(outcome(policy, { path }), "protocol:ambiguous-path", path);
      for (const path of ["/pay/now", "/p%61y/Now"]) assert.equal(outcome(policy, { path }), "allowed narrow");
      for (const path of ["/payment", "//Other"]) assert.equal(outcome(policy, { path }), "allowed wide");
    });
  }

  it("does not pass a limit that lies between two rules without one", () => {
    const policy = adding(wide, "secret: k, pathPrefix: /a, maxUses: 1", "id: free, secret: k, pathPrefix: /a/b");
    assert.equal(outcome(policy, { path: "//a/B" }), "protocol:ambiguous-path");
    assert.equal(outcome(policy, { path: "/a/b" }), "allowed free");
  });

  it("opens no WebSocket that the narrower rule refuses", () => {
    const policy = adding(`${wide}, websocket: true`, "secret: k, pathPrefix: /pay");
    assert.equal(outcome(policy, { path: "/Pay", websocket: true }), "protocol:ambiguous-path");
    assert.equal(outcome(policy, { path: "/Pay" }), "allowed wide");
  });

  it("goes on without a key where no rule gives one", () => {
    assert.equal(outcome(adding("secret: k, pathPrefix: /pay, maxUses: 1"), { path: "/Pay" }), "allowed");
  });
});

describe("a restriction that this release does not know", () => {
  const policy = `${adding("secret: k")}\ndeny: [{ host: b.test }]`;
  const places = {
    policy: (each) => each,
    "policy.allow[0]": (each) => each.allow[0],
    "policy.deny[0]": (each) => each.deny[0],
    "policy.credentials[0]": (each) => each.credentials[0],
  };

  for (const [place, find] of Object.entries(places)) {
    it(`in ${place} is refused, and allows nothing`, () => {
      const sent = read(policy);
      find(sent).$unknown = [{ no: 99, wireType: 0, data: Uint8Array.of(1) }];
      const newer = fromBinary(PolicySchema, toBinary(PolicySchema, sent));
      assert.throws(
        () => normalisePolicy(newer),
        ({ code, message }) => code === "invalid_policy" && message.startsWith(`${place}: field 99 is not known`),
      );
      for (const options of [{ policy: newer }, { policy: read(policy), ceiling: newer }]) {
        const decider = createDecider(options);
        assert.equal(decider.decide({ protocol: "tls", name: "a.test", port: 443 }).rule, "protocol:unknown-policy");
        assert.equal(decider.decideLookup("a.test").allowed, false);
      }
    });
  }
});

describe("the features that a policy needs", () => {
  const writing = "secret: k, methods: [GET, POST]";
  for (const [text, expected] of [
    ["default: allow", []],
    [`${allowing("methods: [GET, POST]")}deny: [{ host: a.test, methods: GET, pathPrefix: /a }]`, []],
    [adding(`${writing}, maxUses: 3`), []],
    [allowing("methods: [GET]"), ["websocket"]],
    [allowing("websocket: true"), ["websocket"]],
    [adding("secret: k"), ["websocket"]],
    [adding(`${writing}, expires: 2030-01-01`), ["credential-expiry"]],
    [adding(writing, `${writing}, pathPrefix: /a, maxUses: 1`), ["credential-paths"]],
  ]) {
    it(`are [${expected}] for ${text.replaceAll("\n", " ")}`, () => assert.deepEqual(featuresOf(read(text)), expected));
  }

  it("include those of the ceiling", () => {
    assert.deepEqual(featuresOf(read(allowing()), read(allowing("methods: GET"))), ["websocket"]);
  });
});

describe("aliases in a policy file", function () {
  this.timeout(120_000);
  const ports = (count) => Array.from({ length: count }, (_, index) => index + 1);
  const repeats = (alias, count) => `, *${alias}`.repeat(count);

  it("are refused for their size before any rule is built, in a heap of 48 MiB", () => {
    const files = [
      `allow: [&r { host: a.test, ports: [${ports(1024)}] }${repeats("r", 1999)}]`,
      `allow: [&r { host: a.test, ports: [&p ${"0".repeat(8)}1${repeats("p", 1023)}] }${repeats("r", 1999)}]`,
      `allow: [{ host: a.test, methods: [&m ${"get".repeat(10_000)}${repeats("m", 1023)}] }]`,
      "allow: &all [*all]",
    ];
    const script = `
      import { readFileSync } from "node:fs";
      import { readPolicyFile } from "#policy";
      for (const file of JSON.parse(readFileSync(0, "utf8"))) {
        try { readPolicyFile(file); } catch (error) { console.log(error.code, error.message); }
      }`;
    const flags = ["--max-old-space-size=48", "--import=tsx", "--input-type=module", "--eval", script];
    const lines = execFileSync(process.execPath, flags, { input: JSON.stringify(files), encoding: "utf8" });
    assert.match(lines, /^(invalid_policy policy:1: with its aliases written out, the file is over \d+ .*\n){4}$/);
  });

  it("may share a list among as many rules as a policy can have", () => {
    const rules = ports(1999).map((index) => `  - { host: h${index}.test, ports: *ports, methods: *reading }`);
    const first = `  - { host: a.test, ports: &ports [${ports(30)}], methods: &reading [GET, HEAD] }`;
    const { allow } = read(["allow:", first, ...rules].join("\n"));
    assert.deepEqual([allow.length, allow[1999].ports, allow[1999].methods], [2000, ports(30), ["GET", "HEAD"]]);
  });
});
