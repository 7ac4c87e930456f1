import assert from "node:assert/strict";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { pino } from "pino";
import { createRpcServer, type HttpRoute, isUpgrade, type RpcServer, switchProtocols } from "#service";

const echo: HttpRoute = {
  matches: ({ url }) => url === "/echo",
  async serve(request, response) {
    if (!isUpgrade(request)) return void response.end(`body: ${await text(request)}`);
    const socket = switchProtocols(response, ["Connection", "Upgrade", "Upgrade", "echo"]);
    socket.pipe(socket);
  },
};

describe("plain HTTP beside the RPCs", () => {
  let server: RpcServer;
  before(async () => {
    const options = { host: "127.0.0.1", port: 0, log: pino({ level: "silent" }), readMaxBytes: 1024 };
    server = await createRpcServer({ ...options, routes: () => {}, httpRoutes: [echo] });
  });
  after(() => server.close());

  const send = (head: string, rest = "") => {
    const socket = connect(server.port, "127.0.0.1");
    socket.write(`${head}\r\nHost: here\r\n\r\n${rest}`);
    return socket;
  };

  it("hands over an upgrade with the bytes that came behind its head", async () => {
    const socket = send("GET /echo HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: echo", "early");
    const answer = text(socket);
    socket.once("data", () => socket.end(" late"));
    assert.match(await answer, /^HTTP\/1.1 101 .*\r\n\r\nearly late$/s);
  });

  it("takes a request that offers h2c as an ordinary one", async () => {
    const head = "POST /echo HTTP/1.1\r\nConnection: Upgrade, close\r\nUpgrade: h2c\r\nContent-Length: 2";
    assert.match(await text(send(head, "hi")), /^HTTP\/1.1 200 .*body: hi$/s);
  });

  it("answers and closes an upgrade that no route takes", async () => {
    assert.match(await text(send("GET /other HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: echo")), /^HTTP\/1.1 404 /);
  });
});
