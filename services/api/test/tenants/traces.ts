import assert from "node:assert/strict";
import { create } from "@bufbuild/protobuf";
import { SpanSchema } from "#proto/api/v1/trace_pb";
import { createPaddock } from "#sdk";
import { findSpansUnder, storeSpans } from "#state";
import { eventually } from "#testbed";
import type { Rig } from "../rig/index.ts";

const traceWith = (client, id: string, name: string) =>
  eventually(async () => {
    const trace = await client.trace(id);
    return trace.spans[0]?.parentId === null && trace.spans.some((span) => span.name === name) && trace;
  });

export function traceTests(rig: Rig) {
  it("is the same on every replica, with no collector", async () => {
    const { key, client } = await rig.tenant();
    const { id } = await client.create();
    const { operation, spans } = await traceWith(rig.as(key, rig.replicaUrl), id, "scheduler.dispatch");
    assert.deepEqual([operation.kind, spans[0].name], ["create", "api.CreateSandbox"]);
    assert.equal((await client.trace(operation.id)).spans[0].id, spans[0].id);
  });

  it("is not opened or added to by another tenant who continues it", async () => {
    const [owner, other] = [await rig.tenant(), await rig.tenant()];
    const owned = await owner.client.create();
    const { operation, spans } = await traceWith(owner.client, owned.id, "scheduler.dispatch");
    const traceparent = `00-${operation.traceId}-${spans[0].id}-01`;
    const joining = createPaddock({ url: rig.url, apiKey: other.key.secret, traceparent });
    const joined = await traceWith(joining, (await joining.create()).id, "scheduler.dispatch");
    assert.equal(joined.operation.traceId, operation.traceId);
    // From the store itself, where nothing is left out for being about another sandbox.
    const under = async ({ id }) => (await findSpansUnder(rig.state.sql, id, 100)).map((span) => span.sandboxId);
    assert.deepEqual(new Set(await under(spans[0])), new Set([owned.id]));
    assert.deepEqual(new Set(await under(joined.spans[0])), new Set([joined.operation.sandboxId]));
    await assert.rejects(joining.trace(operation.id), { code: "operation_not_found" });
  });

  it("leaves out the other sandboxes of the same call", async () => {
    const { client } = await rig.tenant();
    const labels = { task: "both" };
    const [one] = [await client.create({ labels }), await client.create({ labels })];
    await client.deleteAll({ labels });
    const { operation, spans } = await traceWith(client, one.id, "scheduler.dispatch");
    assert.equal(operation.kind, "delete");
    assert.deepEqual(new Set(spans.map((span) => span.sandboxId)), new Set([one.id]));
    await eventually(async () => {
      const stored = await findSpansUnder(rig.state.sql, spans[0].id, 100);
      return stored.some((span) => span.sandboxId !== one.id);
    });
  });

  it("needs exactly one id", async () => {
    for (const request of [{}, { operationId: "op-1", sandboxId: "sbx-1" }]) {
      await assert.rejects(rig.operator.rpc.operations.getTrace(request), /give either/);
    }
  });

  it("is stored among so many spans at most, of which none is malformed or huge", async () => {
    const { sql } = rig.state;
    const idOf = (index: number) => index.toString(16).padStart(16, "0");
    const span = (id: string, more = {}) => create(SpanSchema, { id, parentId: idOf(1), ...more });
    const cycle = [span(idOf(1), { parentId: idOf(2) }), span(idOf(2), { name: "\0" })];
    await storeSpans(sql, [...cycle, span("\0"), span(idOf(3), { name: "x".repeat(600) })]);
    assert.equal((await findSpansUnder(sql, idOf(1), 100)).length, 2);
    const many = Array.from({ length: 50 }, (_, index) => span(idOf(100 + index)));
    await storeSpans(sql, many, 20);
    const left = await findSpansUnder(sql, idOf(1), 100);
    assert.ok(left.length <= 20 && left.some(({ id }) => id === idOf(149)));
  });
}
