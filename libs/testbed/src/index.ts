export { condaCreate } from "./conda.ts";
export { eventually } from "./eventually.ts";
export { filesWith } from "./files-with.ts";
export { skip } from "./skip.ts";
export { mountSmallDisk, type SmallDisk } from "./small-disk.ts";
export { startNats, type TestNats } from "./start-nats.ts";
export { startPostgres, type TestPostgres } from "./start-postgres.ts";
export { startS3, type TestS3, whyNoS3 } from "./start-s3.ts";
export { startServer } from "./start-server.ts";
