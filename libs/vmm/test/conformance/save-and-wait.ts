// Stands for a node-manager that is killed in the middle of a save.
import { createVmmDriver } from "../../src/driver.ts";

const { options, files } = JSON.parse(process.argv[2]);
const [vm] = await (await createVmmDriver(options)).adopt();
await vm.snapshot({ ...files, kind: "diff", signal: new AbortController().signal });
