import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { gzipSync } from "node:zlib";
import { topCgroup } from "#host";
import type { Rig } from "../rig/index.ts";
import { times } from "../rig/outcomes.ts";

const MIB = 2 ** 20;

export function bodyTests(rig: Rig) {
  /** Paddock's code, and the message. */
  async function post(path: string, body, headers = {}, url = rig.url) {
    const response = await fetch(`${url}${path}`, {
      method: "POST",
      body,
      headers: { authorization: `Bearer ${rig.operatorKey}`, "content-type": "application/json", ...headers },
    });
    return `${response.headers.get("paddock-error-code")}: ${(await response.json()).message}`;
  }
  const create = "/paddock.api.v1.SandboxService/CreateSandbox";
  const binary = { "content-type": "application/proto" };

  it("gives Paddock's code and words to a body that cannot be read", async () => {
    assert.match(await post(create, "not protobuf", binary), /^invalid_argument: the body is not a \S+ in protobuf/);
    assert.match(await post(create, '{"foo":1}'), /^invalid_argument: foo: is not a field of CreateSandboxRequest/);
    const { client } = await rig.tenant();
    const { token } = await client.rpc.sandboxes.createAttachment({ sandboxId: (await client.create()).id });
    const write = JSON.stringify({ path: "/tmp/a", data: Buffer.alloc(10 * MIB).toString("base64") });
    assert.match(
      await post("/paddock.api.v1.FileService/WriteFile", write, { authorization: `Bearer ${token}` }),
      /^limit_exceeded: a request must be at most 8 MiB/,
    );
  });

  it("refuses a stranger before the body has come, at api and at the services behind it", async () => {
    const billing = await rig.subscriber("billing");
    const urls = [
      rig.url + create,
      `${rig.url}/paddock.api.v1.FileService/WriteFile`,
      `${rig.url}/paddock.node.v1.JoinService/Join`,
      `${rig.url}/sandboxes`,
      `${rig.env.PADDOCK_CREDENTIALS_URL}/paddock.node.v1.CredentialService/ResolveSecret`,
      `${rig.env.PADDOCK_CREDENTIALS_URL}/paddock.node.v1.SealService/SealSecret`,
      `${rig.env.PADDOCK_BILLING_URL}/paddock.api.v1.UsageService/GetUsage`,
    ];
    const statuses = urls.map(async (url) => {
      const headers = { ...binary, authorization: "Bearer wrong", "x-api-key": "e2b_00", "content-length": 200_000 };
      const unfinished = request(url, { method: "POST", headers, signal: AbortSignal.timeout(30_000) });
      unfinished.write("x");
      const [{ statusCode }] = await once(unfinished, "response");
      unfinished.on("error", () => {}).destroy();
      return statusCode;
    });
    assert.deepEqual(await Promise.all(statuses).finally(() => billing.stop()), [401, 401, 401, 401, 401, 403, 401]);
  });

  it("refuses forks with millions of children, with and without a key, in under 500 MiB", async () => {
    const cgroup = await topCgroup(`paddock-test-${process.pid}`);
    try {
      await cgroup.create({ cpus: 2, memoryMib: 500, tasks: 1000 });
      await cgroup.add(rig.replicaPid);
      const children = Buffer.alloc(8_000_000, Buffer.of((5 << 3) | 2, 0));
      const forms = [
        [children, binary],
        [gzipSync(children), { ...binary, "content-encoding": "gzip" }],
        [`{"children":[${"{},".repeat(2_600_000)}{}]}`, {}],
      ];
      for (const [body, headers] of forms) {
        const fork = (more) =>
          post("/paddock.api.v1.SandboxService/ForkSandbox", body, { ...headers, ...more }, rig.replicaUrl);
        for (const answer of await Promise.all(times(8, () => fork({ authorization: "" }))))
          assert.match(answer, /^unauthenticated/);
        for (const answer of await Promise.all(times(8, () => fork({}))))
          assert.match(answer, /^limit_exceeded: a request must have at most 50,000 messages/);
      }
      const peakKib = /VmHWM:\s+(\d+)/.exec(await readFile(`/proc/${rig.replicaPid}/status`, "utf8"))[1];
      assert.ok(Number(peakKib) < 500 * 1024, `api took ${peakKib} KiB`);
    } finally {
      await cgroup.remove();
    }
  });

  it("bounds the items of a body for E2B's API too", async () => {
    const body = `{"metadata":[${"{},".repeat(600_000)}{}]}`;
    assert.match(await post("/sandboxes", body, { "x-api-key": rig.operatorKey }), /at most 50,000 messages/);
  });
}
