// Root's restart loop for the node-managers. It reads its plan once, from the root process that starts it.
import { json } from "node:stream/consumers";
import type { KeeperPlan } from "../root/plan.ts";
import { createKeeper } from "../supervise/keep-running.ts";

const plan = (await json(process.stdin)) as KeeperPlan;
const kept = plan.programs.map(createKeeper(plan));
process.on("SIGTERM", async () => {
  await Promise.all(kept.map((program) => program.stop()));
  process.exit(0);
});
