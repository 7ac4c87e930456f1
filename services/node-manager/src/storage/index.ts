export { releaseStorage } from "./loop-file.ts";
export type { NodeStorage, SnapshotFacts, StorageStatus, Volume } from "./node-storage.ts";
export { openStorage, type StorageOptions } from "./open-storage.ts";
export { type StorageSettings, storageSettings } from "./settings.ts";
