export { type ChooseOptions, chooseVmm, type VmmChoice } from "./choose-vmm.ts";
export { createVmmDriver, type NodePlace, releaseVms, type VmmDriverOptions } from "./driver.ts";
export { checkHost, stopsWork } from "./host-checks/check-host.ts";
export { readHostCpu } from "./host-cpu.ts";
export { watchdogClockMs } from "./jail/watchdog.ts";
export { emulatedKernelArguments } from "./qemu/arguments.ts";
export { hostCheckSettings, type VmmSettings, vmmSettings } from "./settings.ts";
export type { MachineSize, MemoryFiles, SnapshotOptions, Vm, VmmDriver, VmmInfo, VmOptions } from "./vmm.ts";
