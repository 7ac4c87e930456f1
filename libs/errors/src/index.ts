export { type ErrorCode, errorCodes, isErrorCode, type RpcStatus } from "./error-codes.ts";
export { hasCode, messageOf, PaddockError, toPaddockError } from "./paddock-error.ts";
