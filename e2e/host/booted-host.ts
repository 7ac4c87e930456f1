// `npm run test:host` runs this, in the sealed network, on the disk that it has prepared.
import { oneMachine } from "./one-machine.ts";
import { asRoot, host } from "./steps.ts";
import { systemdRecipe } from "./systemd-recipe.ts";

for (const [name, tests] of Object.entries({ "the systemd recipe": systemdRecipe, "one home": oneMachine })) {
  describe(`a new Debian 13 with ${name}`, function () {
    this.timeout(3_600_000);
    this.slow(0);
    before(async () => {
      await host.renew();
      await host.boot();
    });
    afterEach(async function () {
      if (this.currentTest.state !== "failed") return;
      console.log(this.currentTest.err?.message);
      const logs = "journalctl --no-pager --lines 60; tail -n 10 /home/ada/.paddock/state/logs/*/*.log || true";
      console.log(await asRoot(logs).catch(String));
    });
    after(() => host.cutPower());
    tests();
  });
}
