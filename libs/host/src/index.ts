export { adjustBallast, allocate } from "./ballast.ts";
export { type Cgroup, topCgroup } from "./cgroup.ts";
export { type CgroupLimits, findDiskWeighing, findHierarchy } from "./cgroup-hierarchy.ts";
export { createDeadEnd, type DropCounts, guestLink, readDropCounts } from "./dead-end.ts";
export { listenOnPath, openListener } from "./listeners.ts";
export { createNamespace, type NetworkNamespace, namespaceOf } from "./namespace.ts";
export { type RunOptions, run } from "./run.ts";
export { connectIn, giveTap, openTap } from "./sockets.ts";
export { makeFifo, seek, watchReadable } from "./system-calls.ts";
