import assert from "node:assert/strict";
import { collectMetric, defineCounter, defineHistogram, listen } from "#service";
import { createHealthServer } from "../src/health-server.ts";
import { MAX_SERIES } from "../src/metrics.ts";

describe("metrics", () => {
  const server = createHealthServer(() => true);
  let port;
  before(async () => {
    port = await listen(server, { host: "127.0.0.1", port: 0 });
  });
  after(() => server.close());

  async function scrape(prefix) {
    const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    return text.split("\n").filter((line) => line.startsWith(prefix));
  }

  it("keep a label's value as text", async () => {
    defineCounter({ name: "test_quoted_total", help: "h", labels: ["a"] }).add({ a: 'x"} 1\ny' }, 2);
    assert.deepEqual(await scrape("test_quoted"), ['test_quoted_total{a="x\\"} 1\\ny"} 2']);
  });

  it("add up the series past the limit in one", async () => {
    const counter = defineCounter({ name: "test_many_total", help: "h", labels: ["a"] });
    for (let index = 0; index < MAX_SERIES + 50; index++) counter.add({ a: String(index) });
    const lines = await scrape("test_many");
    assert.equal(lines.length, MAX_SERIES + 1);
    assert.ok(lines.includes('test_many_total{a="other"} 50'));
  });

  it("link a bucket to a trace", async () => {
    defineHistogram({ name: "test_seconds", help: "h", buckets: [1] }).observe({}, 0.5, "a".repeat(32));
    assert.match((await scrape("test_seconds_bucket"))[0], /^test_seconds_bucket{le="1"} 1 # {trace_id="a{32}"} 0.5 /);
  });

  it("are read anew at each scrape, and left out when that fails", async () => {
    let read = () => [{ labels: {}, value: 3 }];
    collectMetric({ name: "test_read_total", help: "h", type: "counter" }, () => read());
    assert.deepEqual(await scrape("test_read"), ["test_read_total 3"]);
    assert.deepEqual(await scrape("test_read"), ["test_read_total 3"]);
    read = () => assert.fail("lost");
    assert.deepEqual(await scrape("test_read"), []);
    assert.match((await scrape("paddock_metric_read_failures")).join(), /metric="test_read_total"/);
  });
});
