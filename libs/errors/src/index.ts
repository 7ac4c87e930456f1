export { type ErrorCode, errorCodes, isErrorCode, type RpcStatus } from "./error-codes.ts";
export { outputLost } from "./output-lost.ts";
export {
  type ErrorIds,
  hasCode,
  idsOfError,
  messageOf,
  PaddockError,
  toPaddockError,
  withIds,
} from "./paddock-error.ts";
