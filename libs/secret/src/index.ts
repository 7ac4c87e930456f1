export { MAX_SECRET_BYTES, SecretValue } from "./secret-value.ts";
