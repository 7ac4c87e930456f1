import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import postgres from "postgres";
import { busCredentials, openConnection } from "#bus";
import { startNats, startPostgres } from "#testbed";

describe("the testbed", () => {
  it("runs in a network that has only loopback", () => {
    assert.equal(process.env.PADDOCK_SEALED, "1", "run this with `npm run sealed`");
    assert.deepEqual(Object.keys(networkInterfaces()), ["lo"]);
  });

  it("starts a Postgres that asks for its password", async () => {
    const server = await startPostgres();
    try {
      const sql = postgres(server.url);
      assert.equal((await sql`select 6 * 7 as answer`)[0].answer, 42);
      await sql.end();
      await assert.rejects(postgres(server.url, { password: "wrong" })`select 1`, /password authentication failed/);
    } finally {
      await server.stop();
    }
  });

  it("starts a NATS that knows its users, and keeps its streams until it is wiped", async () => {
    const server = await startNats();
    const creds = busCredentials(server.secret, { service: "scheduler" });
    const manage = async (work) => {
      const connection = await openConnection({ PADDOCK_NATS_URL: server.url, creds });
      return work(await jetstreamManager(connection)).finally(() => connection.close());
    };
    const names = () => manage((manager) => manager.streams.names().next());
    try {
      await assert.rejects(connect({ servers: server.url }), /Authorization/);
      await manage((manager) => manager.streams.add({ name: "S", subjects: ["s"] }));
      await server.restart();
      assert.deepEqual(await names(), ["S"]);
      await server.restart({ wipe: true });
      assert.deepEqual(await names(), []);
    } finally {
      await server.stop();
    }
  });
});
