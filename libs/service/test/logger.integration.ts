import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";

const LAST_WORDS = `
  import { createLogger } from "./libs/service/src/logger.ts";
  const log = createLogger("test");
  process.stdin.resume().on("end", () => {
    log.info("stopping");
    log.info("stopped");
    process.exit(7);
  });`;

describe("a service's log", function () {
  this.timeout(60_000);
  let child;
  afterEach(() => child.kill("SIGKILL"));

  it("does not hold up the exit when its reader has died", async () => {
    child = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "--eval", LAST_WORDS]);
    child.stdout.destroy();
    await once(child.stdout, "close");
    child.stdin.end();
    assert.deepEqual(await once(child, "exit"), [7, null]);
  });
});
