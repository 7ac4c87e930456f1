import assert from "node:assert/strict";
import { connectDatabase, isConnectionFault } from "#event-log";
import { startPostgres } from "#testbed";

// Version 3 of the driver fails these.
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
    const database = connectDatabase(server.url, 1);
    assert.deepEqual(await interrupt(database, () => database`select 1`), []);
  });

  it("leaves nothing of a half-sent result in a later one", async () => {
    const database = connectDatabase(server.url, 1);
    const ended = database.begin((sql) => sql`select pg_terminate_backend(pg_backend_pid())`);
    await assert.rejects(ended, isConnectionFault);
    for (const number of [1, 2]) assert.deepEqual([...(await database`select ${number}::int as number`)], [{ number }]);
    await database.end();
  });

  it("leaves the process and the pool whole when there is no next session yet", async () => {
    assert.deepEqual(await interrupt(connectDatabase(server.url, 1), () => {}), []);
  });
});
