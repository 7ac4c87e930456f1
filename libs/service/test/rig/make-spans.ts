// Makes spans under the OTEL_* settings that it is given, stops, and prints by how much its heap had grown.
import { setImmediate as turn } from "node:timers/promises";
import { createLogger, currentTraceparent, inSpan } from "#service";
import { startTelemetry } from "../../src/telemetry.ts";

const stop = await startTelemetry("test", createLogger("test", "error"));

async function heapAfter(count: number) {
  for (let index = 0; index < count; index++) {
    await inSpan("work", { sandboxId: `sbx-${index}` }, async () => {});
    if (index % 100 === 0) await turn();
  }
  gc();
  return process.memoryUsage().heapUsed;
}

const count = Number(process.argv[2]);
// The first fill the queue.
const before = await heapAfter(count * 0.3);
const grownBytes = (await heapAfter(count)) - before;
const traceparent = await inSpan("last", {}, async () => currentTraceparent());
await stop();
console.log(JSON.stringify({ grownBytes, traceparent }));
process.exit(0);
