import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { PaddockError } from "#errors";
import { createLogger, currentTraceparent, describeSpan, inSpan, keepSpans, traceIdOf } from "#service";
import { eventually } from "#testbed/eventually";
import { MAX_WAITING_SPANS } from "../src/keep-spans.ts";
import { startTelemetry } from "../src/telemetry.ts";

const [TRACE, SPAN] = ["a".repeat(32), "b".repeat(16)];
const traceparent = `00-${TRACE}-${SPAN}-01`;
const nothing = async () => {};

describe("spans", () => {
  before(() => startTelemetry("test", createLogger("test", "error")));

  async function kept(work: () => Promise<unknown>) {
    const spans = [];
    const stop = keepSpans("test", async (batch) => spans.push(...batch));
    await work().catch(nothing);
    await stop();
    return spans;
  }

  it("continue a valid traceparent, also of a later version, and start anew after any other", async () => {
    const traceOf = (given) => inSpan("x", { traceparent: given }, async () => traceIdOf(currentTraceparent()));
    for (const valid of [traceparent, `00-${TRACE}-${SPAN}-00`, `01-${TRACE}-${SPAN}-01-more`]) {
      assert.equal(await traceOf(valid), TRACE);
    }
    const zero = `00-${TRACE}-${"0".repeat(16)}-01`;
    for (const invalid of ["", "x", `${traceparent}-more`, `ff-${TRACE}-${SPAN}-01`, traceparent.toUpperCase(), zero]) {
      assert.match(await traceOf(invalid), /^(?!a{32})[0-9a-f]{32}$/, invalid);
    }
  });

  it("do not reach into what a timer does after they have ended", async () => {
    let later;
    await inSpan("x", { traceparent }, async () => {
      later = sleep(1).then(currentTraceparent);
    });
    assert.equal(await later, "");
  });

  it("are kept with their error's code and not its message, also when they are not sampled", async () => {
    const fail = () => Promise.reject(new PaddockError("disk_full", "a private path"));
    const options = { traceparent: `00-${TRACE}-${SPAN}-00`, sandboxId: "sbx-1" };
    const [outer, inner] = await kept(() => inSpan("outer", options, () => inSpan("inner", {}, fail)));
    assert.deepEqual([outer.parentId, inner.parentId], [SPAN, outer.id]);
    assert.deepEqual([inner.sandboxId, inner.errorCode], ["sbx-1", "disk_full"]);
    assert.doesNotMatch(Object.values(inner).join(), /private/);
  });

  it("of a client's call are kept only if it starts an operation, and then without the client's parent", async () => {
    const spans = await kept(async () => {
      await inSpan("read", { traceparent, entry: true }, nothing);
      await inSpan("change", { traceparent, entry: true }, async () => describeSpan({ operationId: "op-1" }));
    });
    assert.deepEqual(
      spans.map(({ name, parentId }) => [name, parentId]),
      [["change", ""]],
    );
  });

  it("are sent while they last, and pile up only so far behind a store that hangs", async () => {
    const batches = [];
    let release;
    const hung = new Promise((resolve) => {
      release = resolve;
    });
    const stop = keepSpans("test", (batch) => {
      batches.push(batch);
      return hung;
    });
    await inSpan("long", { traceparent }, () => eventually(() => batches.length > 0));
    assert.equal(batches[0][0].duration, undefined);
    for (let index = 0; index < 2 * MAX_WAITING_SPANS; index++) await inSpan("short", { traceparent }, nothing);
    assert.equal(batches.length, 1);
    release();
    await stop();
    await eventually(() => batches.flat().length === 1 + MAX_WAITING_SPANS);
    assert.ok(batches[1][0].name === "long" && batches[1][0].duration);
  });
});
