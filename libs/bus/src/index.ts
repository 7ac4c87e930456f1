export { type Bus, busSettings, connectBus, type Delivery } from "./bus.ts";
export { createEventSink, createRecordSink } from "./event-sink.ts";
export { type BusPermissions, type BusRole, busPermissions } from "./permissions.ts";
export { consumers, ensureNodeConsumer, ensureStreams } from "./streams.ts";
export { NODE_ID, subjects } from "./subjects.ts";
