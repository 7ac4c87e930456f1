import assert from "node:assert/strict";
import { eventually } from "#testbed";
import type { Rig } from "../rig/index.ts";
import { eventsOf, tally, times } from "../rig/outcomes.ts";
import { send } from "../rig/send.ts";
import { addCommands, readAll } from "../subscribers/feed.ts";

export function readerTests(rig: Rig) {
  const patiently = () => ({ signal: AbortSignal.timeout(30_000) });

  /** Makes every query of the table slow, until `work` is done. `work` can count those that wait. */
  function whileLocked(table: string, work) {
    const waiting = async () => {
      const [{ count }] = await rig.state.sql`
        select count(*)::int from pg_locks where relation = ${table}::text::regclass and not granted`;
      return count;
    };
    return rig.state.sql.begin(async (sql) => {
      await sql.unsafe(`lock table ${table}`);
      await work(waiting);
    });
  }

  it("serves another tenant while 200 streams replay the log, and gives each stream all of it", async () => {
    const [busy, neighbour] = [await rig.tenant(), await rig.tenant()];
    await addCommands(
      rig,
      { tenant: busy.name },
      times(5, (index) => [`${index}`]),
    );
    const expected = (await eventsOf(busy.client)).length;
    const { id: sandboxId } = await neighbour.client.create();
    let replays;
    await whileLocked("records", async (waiting) => {
      replays = times(200, (index) =>
        index % 2 ? eventsOf(busy.client) : readAll(busy.client).then((all) => all.events),
      );
      await eventually(async () => (await waiting()) >= 2, { timeoutMs: 30_000 });
      for (let round = 0; round < 100; round++)
        await neighbour.client.rpc.sandboxes.getSandbox({ sandboxId }, patiently());
      assert.ok((await eventsOf(neighbour.client, { records: false, ...patiently() })).length > 0);
    });
    assert.deepEqual(new Set((await Promise.all(replays)).map(({ length }) => length)), new Set([expected]));
  });

  it("looks up a flood of wrong keys on one connection, and still takes a new key among them", async () => {
    const { key } = await rig.tenant();
    let calls;
    await whileLocked("api_keys", async (waiting) => {
      const wrong = times(100, (index) => rig.as({ secret: `pdk_${index}` }).list());
      calls = tally([...wrong, rig.as(key).list()]);
      await eventually(async () => (await waiting()) > 0, { timeoutMs: 30_000 });
      for (let round = 0; round < 100; round++) await send(rig.url, {});
      assert.equal(await waiting(), 1);
    });
    assert.deepEqual(await calls, { ok: 1, unauthenticated: 100 });
  });

  it("does not read again what a follower of a quiet tenant has passed", async () => {
    const [quiet, loud] = [await rig.tenant(), await rig.tenant()];
    await addCommands(rig, { tenant: loud.name }, [["passed"]]);
    const stream = quiet.client.events({ follow: true, ...patiently() });
    await stream.next();
    // Only a second scan could find this record.
    await rig.state.sql`update records set tenant = ${quiet.name} where tenant = ${loud.name}`;
    await addCommands(rig, { tenant: quiet.name }, [["new"]]);
    let first;
    for await (first of stream) if (first.payload.case === "commandStarted") break;
    assert.deepEqual(first.payload.value.argv, ["new"]);
  });

  const reports = [
    ["billing", "lines", (client, options?) => client.usage(options)],
    [
      "audit",
      "removals",
      async (client, options?) => {
        for await (const _ of client.auditLog.export(options));
      },
    ],
  ];
  for (const [name, table, ask] of reports) {
    it(`starts another tenant's query of ${name} while 20 of one tenant's are slow`, async () => {
      const service = await rig.subscriber(name);
      const [busy, neighbour] = [await rig.tenant(), await rig.tenant()];
      await ask(neighbour.client);
      const answers = [];
      await whileLocked(`paddock_${name}.${table}`, async (waiting) => {
        answers.push(...times(20, () => ask(busy.client)));
        await eventually(async () => (await waiting()) > 0, { timeoutMs: 30_000 });
        for (let round = 0; round < 50; round++) await neighbour.client.list();
        assert.equal(await waiting(), 1);
        answers.push(ask(neighbour.client));
        await eventually(async () => (await waiting()) === 2, { timeoutMs: 30_000 });
      }).finally(() => Promise.all(answers).finally(() => service.stop()));
    });
  }
}
