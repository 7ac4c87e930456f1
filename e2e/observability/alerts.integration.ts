import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { PROMETHEUS_DIR } from "./start-prometheus.ts";

const promtool = (...args: string[]) => execFileSync("promtool", args, { cwd: PROMETHEUS_DIR, encoding: "utf8" });
const read = (name: string) => parse(readFileSync(join(PROMETHEUS_DIR, name), "utf8"));

describe("the alert rules", function () {
  this.timeout(120_000);

  it("pass promtool's check and their tests", () => {
    assert.match(promtool("check", "config", "prometheus.yaml"), /SUCCESS: \d+ rules found/);
    assert.match(promtool("test", "rules", "alerts.test.yaml"), /SUCCESS/);
  });

  it("each have a case in which they fire, one in which they do not, and a row in the docs", () => {
    const cases = read("alerts.test.yaml").tests.flatMap((test) => test.alert_rule_test);
    const page = readFileSync("docs/observability.md", "utf8");
    for (const { alert } of read("alerts.yaml").groups.flatMap(({ rules }) => rules)) {
      const outcomes = cases.filter(({ alertname }) => alertname === alert).map((each) => "exp_alerts" in each);
      assert.deepEqual(new Set(outcomes), new Set([true, false]), alert);
      assert.ok(page.includes(`\`${alert}\``), alert);
    }
  });
});
