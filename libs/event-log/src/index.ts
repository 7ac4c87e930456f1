export { connectDatabase, type Database, isConnectionFault, type Sql } from "./database.ts";
export { type EventLog, type LogTransaction, openEventLog } from "./event-log.ts";
export type { Migration } from "./migrate.ts";
export { migrate, newerDatabase } from "./migrate.ts";
export type { Projection } from "./projections.ts";
export type { LogRecord, NewRecord, OrderedRecord, ReadOptions } from "./records.ts";
export { createRelay, type Relay, type RelaySink, type RelaySource } from "./relay.ts";
