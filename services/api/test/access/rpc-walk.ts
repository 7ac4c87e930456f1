import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { toJsonString } from "@bufbuild/protobuf";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { FailureSchema } from "#proto/events/v1/types_pb";
import type { Rig } from "../rig/index.ts";
import { eventsOf } from "../rig/outcomes.ts";
import { METHODS, SERVICES } from "./rpcs.ts";
import { below, furnish, sameAnswer, TENANT_WIDE, type World } from "./world.ts";

const REFUSED = /^(\w+_not_found|permission_denied|invalid_policy): /;

// From the contract's own files, so that no RPC can be left out.
const files = readdirSync("proto/paddock/api/v1").map((file) => import(`#proto/api/v1/${file.replace(".proto", "_pb")}`));
const methods = (await Promise.all(files))
  .flatMap((exported) => Object.values(exported))
  .flatMap((value) => (value.kind === "service" ? value.methods : []));
const nameOf = (method) => `${method.parent.name}/${method.name}`;

export function rpcWalk(rig: Rig, world: World) {
  let transport;
  before(() => {
    transport = createConnectTransport({ baseUrl: rig.url, httpVersion: "1.1" });
  });

  /** "ok: " and the replies, or the error's code and message. */
  async function call(method, token: string | undefined, request: object = {}, timeoutMs?: number) {
    const options = { headers: token ? { authorization: `Bearer ${token}` } : {}, timeoutMs };
    const input = /^(unary|server)/.test(method.methodKind) ? request : (async function* () { yield request; })();
    try {
      const result = createClient(method.parent, transport)[method.localName](input, options);
      const replies = [];
      for await (const reply of result instanceof Promise ? [result] : result) replies.push(toJsonString(method.output, reply));
      return `ok: ${replies}`;
    } catch (cause) {
      const error = ConnectError.from(cause);
      return `${error.findDetails(FailureSchema)[0]?.code ?? `status ${error.code}`}: ${error.rawMessage}`;
    }
  }

  const rows = methods.map((method) => {
    const [need, ...requests] = METHODS[nameOf(method)] ?? [SERVICES[method.parent.name]];
    return { method, need, requests };
  });

  it("has a row for every RPC of the contract, and no other", () => {
    assert.deepEqual(rows.filter(({ need }) => !need).map(({ method }) => nameOf(method)), []);
    assert.deepEqual(Object.keys(METHODS).filter((name) => !methods.map(nameOf).includes(name)), []);
  });

  describe("refuses, and shows nothing of what exists", () => {
    let earlier;
    before(async () => {
      earlier = await eventsOf(world.owner.client);
    });

    for (const { method, need, requests } of rows) {
      it(`${nameOf(method)} (${need})`, async () => {
        const ask = (token, request = requests[0]) => sameAnswer(world, (ids) => call(method, token, request?.(ids)));
        const { notKeys, notAttachments } = world;
        const notTokens = { attachment: notAttachments, builder: { ...notAttachments, ...notKeys, operator: rig.operatorKey } };
        for (const [what, token] of Object.entries(notTokens[need] ?? { ...notKeys, builder: world.builder })) {
          assert.match(await ask(token), /^unauthenticated: /, what);
        }
        if (need in notTokens) return;
        for (const key of below(world, need)) assert.match(await ask(key), /^permission_denied: /);
        if (need === "operator") assert.match(await ask(world.stranger.key.secret), /^permission_denied: /);

        for (const [key, known] of [[world.stranger.key.secret, []], [world.minted, TENANT_WIDE]]) {
          const hidden = Object.entries(world.real).flatMap(([kind, id]) => (known.includes(kind) ? [] : [id]));
          const shownIn = (text) => hidden.filter((id) => text.includes(id));
          for (const request of requests.filter((each) => shownIn(JSON.stringify(each(world.real))).length > 0)) {
            assert.match(await ask(key, request), REFUSED);
          }
          assert.deepEqual(shownIn(await call(method, key)), [], "a request that names nothing");
        }
      });
    }

    it("and all of that has changed nothing of the owner's", async () => {
      const streams = new Set(earlier.map(({ stream }) => stream));
      const touched = (await eventsOf(world.owner.client)).slice(earlier.length).map(({ stream }) => stream);
      // The minted key's empty requests made things of its own.
      assert.deepEqual(touched.filter((stream) => streams.has(stream)), []);
    });
  });

  it("lets each of the same requests in with the right key", async () => {
    const owner = await rig.tenant();
    const keys = { operator: rig.operatorKey, attachment: world.attachment, builder: world.builder };
    for (const scope of ["read", "run", "manage", "admin"]) keys[scope] = (await owner.client.keys.create({ scope })).secret;
    let ids = await furnish(rig, owner);
    for (const { method, need, requests } of rows) {
      for (const request of requests.length > 0 ? requests : [() => ({})]) {
        const token = method.name === "RevokeKey" ? keys.admin : keys[need];
        // There is no guest to answer.
        const answer = await call(method, token, request(ids), need === "attachment" ? 100 : undefined);
        assert.doesNotMatch(answer, /^(unauthenticated|permission_denied)/, nameOf(method));
        if (requests.length > 0) assert.match(`${answer} (${nameOf(method)})`, /^(ok|name_taken|wrong_state|unavailable): /);
        if (/^(Delete|Revoke|Quarantine|Stop|Tag)/.test(method.name)) ids = await furnish(rig, owner);
      }
    }
  });
}
