// Mocha's spec reporter, which also writes its counts to a file.
const { writeFileSync } = require("node:fs");
const { reporters } = require("mocha");

module.exports = class extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    runner.once("end", () => {
      const { passes: passed, failures: failed, pending: skipped } = runner.stats;
      writeFileSync(options.reporterOption.counts, JSON.stringify({ passed, failed, skipped }));
    });
  }
};
