import assert from "node:assert/strict";
import postgres from "postgres";
import { connectDatabase, isConnectionFault } from "#event-log";
import { startPostgres } from "#testbed";

describe("a transaction whose connection closes", function () {
  this.timeout(120_000);
  let server;
  let observer;

  /** Ends a transaction's session between its two rows, and gives the rows that stay. `meanwhile` runs before the second. */
  async function interrupt(database, meanwhile) {
    await observer`truncate notes`;
    let resume: () => void;
    const resumed = new Promise<void>((resolve) => {
      resume = resolve;
    });
    let work: Promise<unknown>;
    const transaction = database.begin((sql) => {
      work = (async () => {
        const [{ pid }] = await sql`insert into notes values ('first') returning pg_backend_pid() as pid`;
        await observer`select pg_terminate_backend(${pid})`;
        await resumed;
        await sql`insert into notes values ('second')`;
      })();
      return work;
    });
    await assert.rejects(transaction, isConnectionFault);
    await meanwhile();
    resume();
    await work.catch(() => {});
    await database`select 1`;
    await database.end();
    return (await observer`select text from notes`).map(({ text }) => text);
  }

  before(async () => {
    server = await startPostgres();
    observer = connectDatabase(server.url);
    await observer`create table notes (text text)`;
  });
  after(async () => {
    await observer?.end();
    await server?.stop();
  });

  it("sends nothing on the connection's next session", async () => {
    const guarded = connectDatabase(server.url, 1);
    assert.deepEqual(await interrupt(guarded, () => guarded`select 1`), []);
    // The control.
    const bare = postgres(server.url, { max: 1, onnotice: () => {} });
    assert.deepEqual(await interrupt(bare, () => bare`select 1`), ["second"]);
  });

  it("leaves the process and the pool whole when there is no next session yet", async () => {
    assert.deepEqual(await interrupt(connectDatabase(server.url, 1), () => {}), []);
  });
});
