export { backUp, restore } from "./backup/commands.ts";
export { examine } from "./doctor.ts";
export { down } from "./down.ts";
export { readLogs } from "./logs.ts";
export { rotateKeys } from "./rotation/command.ts";
export { changeConfig, readConfig } from "./settings/commands.ts";
export { ensureFirecracker } from "./setup/firecracker.ts";
export { readStatus } from "./status.ts";
export { prepare, up } from "./up.ts";
