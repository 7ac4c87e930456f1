// Stands for a node-manager that ends while its VMs run.
import { json } from "node:stream/consumers";
import { createVmmDriver } from "../../src/driver.ts";

const { options, plans } = await json(process.stdin);
const driver = await createVmmDriver(options);
const pids = [];
for (const plan of plans) pids.push((await driver.restore({ ...plan, signal: new AbortController().signal })).pid);
console.log(JSON.stringify(pids));
