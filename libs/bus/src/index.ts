export { type Bus, connectBus, type Delivery } from "./bus.ts";
export { type BusAddress, busSettings, openConnection } from "./connection.ts";
export { createEventSink, createRecordSink } from "./event-sink.ts";
export { consumers, deleteStreams, ensureNodeConsumer, ensureStreams } from "./streams.ts";
export { NODE_ID, subjects } from "./subjects.ts";
export { type AccountPublisher, connectAccountPublisher } from "./users/account-publisher.ts";
export { busTrust } from "./users/accounts.ts";
export { type BusUser, inboxIn, issueBusUser } from "./users/issue-user.ts";
export { type BusRole, busCredentials, nodeBusUser } from "./users/roles.ts";
