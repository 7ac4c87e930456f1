import assert from "node:assert/strict";
import postgres from "postgres";
import { connectDatabase, findWriter, isConnectionFault, isReadOnlyFault } from "#event-log";
import { eventually, startPgBouncer, startPostgres, startReplica, startTcpRelay } from "#testbed";

describe("a pool in a failover", function () {
  this.timeout(120_000);
  const releases = [];
  let primary;
  let replica;

  async function started(starting) {
    const part = await starting;
    releases.push(part.stop);
    return part;
  }
  function pool(url, size = 2, connect = connectDatabase) {
    const sql = connect(url, size);
    releases.push(() => sql.end({ timeout: 0 }));
    return sql;
  }
  const bare = (url) => pool(url, { max: 1 }, postgres);
  const portOf = ({ url }) => new URL(url).port;
  const both = (one, other) => one.url.replace(/\/postgres$/, `,${new URL(other.url).host}$&`);
  const write = async (sql) =>
    (await sql`insert into marks default values returning current_setting('port')`)[0].currentSetting;
  const writesTo = (sql, server) =>
    eventually(async () => (await write(sql)) === portOf(server), { timeoutMs: 60_000 });

  before(async () => {
    primary = await started(startPostgres());
    await bare(primary.url)`create table marks ()`;
    replica = await started(startReplica(primary.url));
  });
  after(async () => {
    for (const release of releases.reverse()) await release();
  });

  it("passes over a replica and a closed port to the writer", async () => {
    const url = both(replica, primary).replace("@", "@127.0.0.1:1,");
    assert.equal(await write(pool(url)), portOf(primary));
    assert.equal(await findWriter(url), primary.url);
    await assert.rejects(write(bare(url)), isReadOnlyFault, "the control: the bare driver stops at the replica");
  });

  it("does not settle on a name that is a replica for now", async () => {
    const name = await started(startTcpRelay(replica.url));
    const [sql, control] = [pool(name.url), bare(name.url)];
    await assert.rejects(sql`select`, (error) => isReadOnlyFault(error) && isConnectionFault(error));
    await control`select`;
    name.pointAt(primary.url);
    await writesTo(sql, primary);
    await assert.rejects(write(control), isReadOnlyFault);
  });

  it("leaves a writer that has vanished or turned read-only, with its connections open, for a promoted replica", async () => {
    const name = await started(startTcpRelay(primary.url));
    // It has met the server as a replica, and greets every later client with that.
    const pooler = await started(startPgBouncer({ url: replica.url }));
    await bare(pooler.url)`select`;
    const [ofName, ofHosts, ofPooler] = [
      pool(name.url, 1),
      pool(both(primary, replica), 3),
      pool(both(pooler, primary)),
    ];
    const lock = pool(both(primary, replica), 1);
    await lock`select pg_advisory_lock(1)`;
    await Promise.all([ofName, ofHosts, ofHosts, ofHosts, ofPooler].map(write));
    // One host on loopback cannot vanish, so this name has a second host that is closed.
    const ofVanished = pool(name.url.replace(/\/postgres$/, ",127.0.0.1:1$&"), 1);
    await write(ofVanished);

    await bare(primary.url).unsafe("alter system set default_transaction_read_only = on");
    await bare(primary.url)`select pg_reload_conf()`;
    await bare(replica.url)`select pg_promote()`;
    name.pointAt(replica.url);
    await Promise.all([ofName, ofHosts, ofPooler].map((sql) => writesTo(sql, replica)));
    await eventually(async () => (await lock`show port`)[0].port === portOf(replica));

    name.silence();
    await assert.rejects(write(ofVanished), isConnectionFault);
    await writesTo(ofVanished, replica);
  });
});
