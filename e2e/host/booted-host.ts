// `npm run test:host` runs this, in the sealed network, on the disk that it has prepared.
import { oneMachine } from "./one-machine.ts";
import { asRoot, host } from "./steps.ts";
import { systemdRecipe } from "./systemd-recipe.ts";

describe("a booted host", function () {
  this.timeout(3_600_000);
  this.slow(0);
  before(() => host.boot());
  afterEach(async function () {
    if (this.currentTest.state !== "failed") return;
    const logs = "journalctl --no-pager --lines 100; tail -n 10 /home/ada/.paddock/state/logs/*/*.log || true";
    console.log(await asRoot(logs).catch(String));
  });
  after(() => host.cutPower());

  describe("with one home", oneMachine);
  describe("with the systemd recipe", systemdRecipe);
});
