import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createServer } from "node:net";
import { promisify } from "node:util";
import { listen } from "#service";

const MIB = 2 ** 20;
const HOUR = "3600000";

async function makeSpans(count: number, env: Record<string, string>) {
  const args = ["--expose-gc", "--import", "tsx", "libs/service/test/rig/make-spans.ts", String(count)];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } })).stdout);
}

describe("the export of spans", function () {
  this.timeout(120_000);
  let connections = 0;
  const silent = createServer((socket) => {
    connections++;
    socket.on("error", () => {});
  }).unref();
  let hanging;
  before(async () => {
    const port = await listen(silent, { host: "127.0.0.1", port: 0 });
    // Whatever waited for this collector would outlast the test.
    const patience = { OTEL_EXPORTER_OTLP_TIMEOUT: HOUR, OTEL_BSP_EXPORT_TIMEOUT: HOUR };
    hanging = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${port}`, ...patience };
  });

  it("holds up neither work nor a stop, and keeps little, when the collector never answers", async () => {
    assert.ok((await makeSpans(10_000, hanging)).grownBytes < MIB);
    assert.ok(connections > 0);
  });

  it("control: it grows when its queue has no limit", async () => {
    assert.ok((await makeSpans(10_000, { ...hanging, OTEL_BSP_MAX_QUEUE_SIZE: "10000000" })).grownBytes > 4 * MIB);
  });

  it("keeps little when nothing listens", async () => {
    assert.ok((await makeSpans(10_000, { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" })).grownBytes < MIB);
  });

  it("still makes ids when the SDK is switched off", async () => {
    const { traceparent } = await makeSpans(0, { ...hanging, OTEL_SDK_DISABLED: "true" });
    assert.match(traceparent, /^00-[0-9a-f]{32}-[0-9a-f]{16}-01$/);
  });
});
