import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { createClient } from "@connectrpc/connect";
import {
  compressionGzip,
  createConnectTransport,
  createGrpcTransport,
  createGrpcWebTransport,
} from "@connectrpc/connect-node";
import { PaddockError } from "#errors";
import { FileService } from "#proto/api/v1/file_pb";
import { ProcessService } from "#proto/api/v1/process_pb";
import { SandboxService } from "#proto/api/v1/sandbox_pb";
import { UsageService } from "#proto/api/v1/usage_pb";
import { Process } from "#proto/e2b/process_pb";
import { bodyOwnerKey, createLogger, createRpcServer, fromConnectError } from "#service";
import { eventually } from "#testbed/eventually";

const MIB = 2 ** 20;

describe("a request to an RPC server", function () {
  this.timeout(60_000);
  let server;
  let baseUrl: string;
  /** Each write with the path "held" is here, until its function is called. */
  const held: (() => void)[] = [];

  before(async () => {
    const authenticate = (next) => (call) => {
      const owner = call.header.get("owner") ?? "";
      if (owner === "stranger") throw new PaddockError("unauthenticated", "who are you?");
      call.contextValues.set(bodyOwnerKey, owner);
      return next(call);
    };
    server = await createRpcServer({
      ...{ host: "127.0.0.1", port: 0, log: createLogger("test", "silent"), readMaxBytes: 8 * MIB },
      interceptors: [authenticate],
      routes: (router) =>
        router
          .service(SandboxService, {
            getSandbox: ({ sandboxId }) => ({ sandbox: { id: sandboxId } }),
            forkSandbox: () => ({}),
            createSandbox: (_, { signal }) => once(signal, "abort").then(() => Promise.reject(signal.reason)),
          })
          .service(FileService, {
            async writeFile({ path, data }) {
              if (path === "held") await new Promise((resolve) => held.push(resolve));
              return { entry: { size: BigInt(data.length) } };
            },
          })
          .service(ProcessService, {
            async *startProcess({ command }) {
              yield { event: { kind: { case: "stdout", value: { offset: BigInt(command.argv.length) } } } };
            },
          })
          .service(Process, {
            async streamInput(messages) {
              let count = 0;
              for await (const _ of messages) count++;
              assert.equal(count, 3);
              return {};
            },
          }),
    });
    baseUrl = `http://127.0.0.1:${server.port}`;
  });
  after(() => server.close());

  /** The code is empty if the error has none of Paddock's. */
  const failure = (call: Promise<unknown>) =>
    call.then(assert.fail, (error) => `${fromConnectError(error, "").code}: ${error.rawMessage}`);

  const gzip = { sendCompression: compressionGzip, compressMinBytes: 1 };
  const transports = {
    Connect: () => createConnectTransport({ baseUrl, httpVersion: "1.1" }),
    "Connect with JSON and GET": () =>
      createConnectTransport({ baseUrl, httpVersion: "1.1", useBinaryFormat: false, useHttpGet: true }),
    "Connect with gzip, over HTTP/2": () => createConnectTransport({ baseUrl, httpVersion: "2", ...gzip }),
    gRPC: () => createGrpcTransport({ baseUrl }),
    "gRPC with gzip": () => createGrpcTransport({ baseUrl, ...gzip }),
    "gRPC-Web with JSON": () => createGrpcWebTransport({ baseUrl, httpVersion: "1.1", useBinaryFormat: false }),
  };
  for (const [name, open] of Object.entries(transports)) {
    it(`is served up to the limits by ${name}, and refused past them with Paddock's code`, async () => {
      const transport = open();
      const [sandboxes, files, processes, usage, envd] = [
        SandboxService,
        FileService,
        ProcessService,
        UsageService,
        Process,
      ].map((service) => createClient(service, transport));
      async function start(count: number) {
        let last;
        for await (last of processes.startProcess({ command: { argv: Array(count).fill("") } }));
        return last;
      }
      assert.equal((await sandboxes.getSandbox({ sandboxId: 'é"\\' })).sandbox.id, 'é"\\');
      assert.equal((await files.writeFile({ data: new Uint8Array(4 * MIB) })).entry.size, BigInt(4 * MIB));
      assert.equal((await start(299_000)).event.kind.value.offset, 299_000n);
      await envd.streamInput(
        (async function* () {
          yield* [{}, { event: { case: "keepalive", value: {} } }, {}];
        })(),
      );

      const stranger = { headers: { owner: "stranger" } };
      assert.match(await failure(files.writeFile({ data: new Uint8Array(MIB) }, stranger)), /^unauthenticated/);
      assert.match(await failure(start(300_001)), /^limit_exceeded: .* 300,000 fields and items/);
      const children = Array(50_001).fill({});
      assert.match(await failure(sandboxes.forkSandbox({ children })), /^limit_exceeded: .* 50,000 messages/);
      assert.match(await failure(usage.getUsage({})), /^invalid_argument: there is no such call/);
      const large = { data: new Uint8Array(9 * MIB) };
      assert.match(await failure(files.writeFile(large)), /^limit_exceeded: a request must be at most 8 MiB/);
    });
  }

  async function send(body, headers = {}, { method = "POST", call = "SandboxService/ForkSandbox" } = {}) {
    const response = await fetch(`${baseUrl}/paddock.api.v1.${call}`, {
      ...{ method, body },
      headers: { "content-type": "application/json", ...headers },
    });
    return `${response.status} ${response.headers.get("paddock-error-code")}: ${(await response.json()).message}`;
  }
  const binary = { "content-type": "application/proto" };

  it("names the field of JSON that is at fault, and quotes no value", async () => {
    const answers = {
      '{"all":{"env":{"KEY":"private"}': "the body must be JSON, in UTF-8",
      '["private"]': "the body: must be an object",
      '{"children":[{},{"foo":"private"}]}': "children.1.foo: is not a field of ChildOptions",
      '{"__proto__":{}}': "__proto__: is not a field of ForkSandboxRequest",
      '{"count":"private"}': "count: must be a number that fits into uint32",
      '{"timeout":"private"}': 'timeout: must be a string of seconds, such as "1.5s"',
      '{"all":{"env":{"KEY":["private"]}}}': "all.env: must be an object, and each value a string",
      '{"sandboxId":"a","sandbox_id":"b"}': "the body: must set no field twice, and only one field of a oneof",
      '{"count":1,"count":2}': "the body must set no field or key twice",
    };
    for (const [body, answer] of Object.entries(answers))
      assert.equal(await send(body), `400 invalid_argument: ${answer}`);
  });

  it("counts unknown fields, map entries, packed numbers and levels, and nothing in a string", async () => {
    const tooMany = /^429 limit_exceeded: a request must have at most 300,000 fields and items/;
    assert.match(await send(Buffer.alloc(MIB, Buffer.of(15 << 3, 0)), binary), tooMany);
    const inField = (number, bytes) => Buffer.concat([Buffer.of((number << 3) | 2, 0x80, 0x80, 0x40), bytes]);
    assert.match(await send(inField(4, Buffer.alloc(MIB, Buffer.of(10, 0))), binary), tooMany);
    const states = Buffer.concat([Buffer.of(10, 0x84, 0x80, 0x40), inField(1, Buffer.alloc(MIB, 1))]);
    assert.match(await send(states, binary, { call: "SandboxService/ListSandboxes" }), tooMany);
    assert.match(await send("[".repeat(100)), /^429 limit_exceeded: .* 64 levels/);
    assert.match(await send(JSON.stringify({ sandboxId: '\\"{[,'.repeat(400_000) })), /^200/);
  });

  it("gives Paddock's code to whatever else is wrong with it", async () => {
    const notProtobuf = /^400 invalid_argument: the body is not a ForkSandboxRequest in protobuf/;
    // The decoder alone would take a message whose wire type says that it is a number.
    for (const bytes of ["text", Buffer.of(5 << 3, 0), Buffer.of(42, 1, 26, 0), Buffer.of(18, 1, 0xff)])
      assert.match(await send(bytes, binary), notProtobuf);
    assert.match(
      await send("{}", { "content-encoding": "gzip" }),
      /^400 invalid_argument: .* not compressed with gzip/,
    );
    assert.match(await send(gzipSync(Buffer.alloc(9 * MIB)), { "content-encoding": "gzip" }), /^429 limit_exceeded/);
    assert.match(await send("{}", { "content-encoding": "lzma" }), /^501 invalid_argument: .* gzip, br or identity/);
    assert.match(await send("{}", { "content-type": "text/plain" }), /^415 invalid_argument: .* application\/json/);
    assert.match(await send("{}", {}, { method: "PUT" }), /^405 invalid_argument: .* POST/);
    assert.match(await send("{}", {}, { call: "SandboxService/Nothing" }), /^404 invalid_argument/);
    assert.match(await send("{}", { "connect-timeout-ms": "soon" }), /^400 invalid_argument: the header/);
    const slow = { call: "SandboxService/CreateSandbox" };
    assert.match(await send("{}", { "connect-timeout-ms": "1" }, slow), /^504 deadline_exceeded: the call did not/);

    for (const body of ["", "{}", '{"command":{}}', "\0\0\0\0\x09{}", "\0\0\0\0\x02{}\0\0\0\0\x02{}"]) {
      const headers = { "content-type": "application/connect+json" };
      const url = `${baseUrl}/paddock.api.v1.ProcessService/StartProcess`;
      const answer = await (await fetch(url, { method: "POST", headers, body })).text();
      assert.match(answer, /"paddock-error-code":\["invalid_argument"\]/);
    }
    const socket = connect(server.port, "127.0.0.1");
    socket.write("POST /paddock.api.v1.SandboxService/ForkSandbox HTTP/1.0\r\n\r\n");
    assert.match(await text(socket), /^HTTP\/1.1 400 .*paddock-error-code: invalid_argument/s);
  });

  it("waits while its owner's large requests hold their share of memory, and nobody else's does", async () => {
    const files = createClient(FileService, transports.Connect());
    const write = (owner, path, size) => files.writeFile({ path, data: new Uint8Array(size) }, { headers: { owner } });
    // A sender that leaves in the middle gives its reservation back.
    const headers = { ...binary, owner: "busy", "content-length": 8 * MIB };
    const unfinished = request(`${baseUrl}/paddock.api.v1.FileService/WriteFile`, { method: "POST", headers });
    await new Promise((resolve) => unfinished.on("error", () => {}).write(Buffer.alloc(MIB), resolve));
    const writes = Array.from({ length: 16 }, () => write("busy", "held", 8 * MIB - 1000));
    await eventually(() => held.length === 11);
    unfinished.destroy();
    await eventually(() => held.length === 12);
    await Promise.all([write("busy", "small", 1000), write("other", "large", 7 * MIB)]);
    assert.equal(held.length, 12);
    for (const answer of held.splice(0)) answer();
    await eventually(() => held.length === 4);
    for (const answer of held.splice(0)) answer();
    await Promise.all(writes);
  });
});
