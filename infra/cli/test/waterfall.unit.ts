import assert from "node:assert/strict";
import { drawWaterfall } from "../src/waterfall.ts";

const operation = { id: "op-1", kind: "wake", sandboxId: "sbx-1", traceId: "abc", durationMs: 12_000, errorCode: null };
const span = (id, parentId, startMs, durationMs, more = {}) => ({
  ...{ id, parentId, startMs, durationMs },
  ...{ name: id, service: "api", nodeId: null, errorCode: null, ...more },
});

describe("a waterfall", () => {
  it("nests, scales, and marks what failed or goes on", () => {
    const spans = [
      span("call", null, 0, 4),
      span("start", "call", 1000, null, { nodeId: "node-2" }),
      span("fetch", "start", 2000, 10_000, { nodeId: "node-2", errorCode: "disk_full" }),
    ];
    assert.deepEqual(drawWaterfall({ operation, spans, truncated: false }, 58), [
      "wake of sbx-1 took 12.0 s",
      "operation op-1, trace abc",
      "",
      "SPAN                 WHERE     START    TIME",
      "call                 api        0 ms    4 ms  ▏",
      " start               node-2  1000 ms     ...   ░░░░░░░░░░░",
      "  fetch (disk_full)  node-2  2000 ms  10.0 s    ██████████",
    ]);
  });

  it("says so when there are no spans, and keeps a name from moving the cursor", () => {
    assert.match(drawWaterfall({ operation, spans: [], truncated: false }, 80).at(-1), /^No spans/);
    const lines = drawWaterfall({ operation, spans: [span("a\x1b[2J\nb", null, 0, 0)], truncated: false }, 1);
    assert.match(lines.at(-1), /^a\\u001b\[2J\\u000ab /);
  });
});
