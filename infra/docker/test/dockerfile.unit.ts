import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { TO_RUN } from "../../local/src/setup/requirements.ts";

describe("the image", () => {
  it("has every package that the services run, but for Postgres and NATS", () => {
    const lastStage = readFileSync("infra/docker/Dockerfile", "utf8").split("\nFROM ").at(-1).split(/\s+/);
    const missing = Object.keys(TO_RUN).filter((name) => !lastStage.includes(name));
    assert.deepEqual(missing, ["postgresql", "nats-server"]);
  });
});
