import assert from "node:assert/strict";
import { once } from "node:events";
import { PaddockError } from "#errors";
import { createGuestClient } from "#guest-client";
import { collect, exited, message, never, output, scriptedGuest, started } from "./scripted-guest.ts";

const ready = message({ ready: { protocol: 1 } });

describe("the guest client", () => {
  it("retries a refused, a silent and a broken connection until the agent answers", async () => {
    const dials = [
      () => Promise.reject(new Error("ECONNREFUSED")),
      (signal) => once(signal, "abort").then(() => Promise.reject(signal.reason)),
      scriptedGuest([]).dial,
      scriptedGuest([ready]).dial,
    ];
    await createGuestClient({ dial: (signal) => dials.shift()(signal) }).waitUntilReady(never);
    assert.equal(dials.length, 0);
  });

  it("says why a guest never became ready", async () => {
    const client = createGuestClient({ dial: () => Promise.reject(new Error("ECONNREFUSED")) });
    await assert.rejects(client.waitUntilReady(AbortSignal.timeout(50)), { code: "guest_failed", message: /REFUSED/ });
  });

  it("refuses an agent of another protocol, after a boot and after a restore", async () => {
    const { client } = scriptedGuest([message({ ready: { protocol: 2 } })]);
    const refusal = { code: "guest_failed", message: /speaks protocol 2, but this Paddock needs 1/ };
    await assert.rejects(client.waitUntilReady(never), refusal);
    await assert.rejects(client.restore({ hostname: "a" }, never), refusal);
  });

  it("repeats a restore under one id, and gives each restore its own entropy", async () => {
    const [broken, working] = [scriptedGuest([]), scriptedGuest([ready])];
    const dials = [broken.dial];
    const client = createGuestClient({ dial: () => (dials.shift() ?? working.dial)() });
    // On a slow machine the client sets the clock once more, which this guest cannot answer.
    for (const hostname of ["a", "b"]) await client.restore({ hostname }, never).catch(() => {});
    const [lost, first, second] = [...broken.requests, ...working.requests].flatMap(({ restore }) => restore ?? []);
    assert.equal(first.id, lost.id);
    assert.notEqual(second.id, first.id);
    assert.notEqual(second.entropy, first.entropy);
  });

  it("passes on what dial throws", async () => {
    const gone = new PaddockError("sandbox_gone", "gone");
    const client = createGuestClient({ dial: () => Promise.reject(gone) });
    const calls = [
      client.flush(never),
      client.waitUntilReady(never),
      collect(client.attachProcess({ id: "p" }, never)),
    ];
    for (const result of await Promise.allSettled(calls)) assert.equal(result.reason, gone);
  });

  it("reports a stream that breaks inside a frame as unavailable", async () => {
    const { client } = scriptedGuest([started, output(0, "hello").subarray(0, 15)]);
    await assert.rejects(collect(client.attachProcess({ id: "p" }, never)), { code: "unavailable" });
  });

  it("closes a silent connection when its signal aborts", async () => {
    const { client, streams } = scriptedGuest([], { silent: true });
    await assert.rejects(client.waitProcess("p", AbortSignal.timeout(10)), { code: "deadline_exceeded" });
    assert.ok(streams[0].destroyed);
  });

  it("acknowledges output only when its consumer asks for more", async () => {
    const size = 256 * 1024;
    const { client, requests, streams } = scriptedGuest([
      started,
      output(0, Buffer.alloc(size)),
      output(size, "x"),
      exited,
    ]);
    const events = client.attachProcess({ id: "p" }, never)[Symbol.asyncIterator]();
    await events.next();
    await events.next();
    assert.equal(requests.length, 1);
    await events.next();
    assert.deepEqual(requests[1], { acknowledge: { stdoutOffset: String(size) } });
    await events.return();
    assert.ok(streams[0].destroyed);
  });

  it("splits large input, and closes it after the last part", async () => {
    const { client, requests } = scriptedGuest([message({ done: {} })]);
    await client.writeInput({ id: "p", data: Buffer.alloc(2 ** 22 + 1), offset: 0n, close: true }, never);
    assert.deepEqual(requests, [
      { writeInput: { id: "p", offset: "0" } },
      { writeInput: { id: "p", offset: String(2 ** 22), close: true } },
    ]);
  });

  it("refuses a bad id, timeout or hostname without dialling", async () => {
    const { client, streams } = scriptedGuest([]);
    for (const bad of [{ id: "a b" }, { id: "" }, { timeoutMs: -1 }, { timeoutMs: Number.NaN }]) {
      const events = client.startProcess({ id: "p", argv: ["true"], ...bad }, never);
      await assert.rejects(collect(events), { code: "invalid_argument" });
    }
    await assert.rejects(client.restore({ hostname: "a\nb" }, never), { code: "invalid_argument" });
    assert.equal(streams.length, 0);
  });
});
