export type { Lan } from "./lan.ts";
export { type ClusterOptions, startCluster, type TestCluster } from "./start-cluster.ts";
