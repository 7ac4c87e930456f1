import { Code, ConnectError } from "@connectrpc/connect";
import { type ErrorCode, errorCodes, isErrorCode, PaddockError, toPaddockError } from "#errors";
import { FailureSchema } from "#proto/events/v1/types_pb";

/** The code travels as a `Failure` detail, and in a header for clients that read no details. */
export function toConnectError({ code, message }: PaddockError, status = Code[errorCodes[code]]): ConnectError {
  return new ConnectError(message, status, { "paddock-error-code": code }, [
    { desc: FailureSchema, value: { code, message } },
  ]);
}

/** The other way, for a service's client. An error with no code of ours never reached the service. */
export function fromConnectError(reason: unknown, unreachable: ErrorCode = "unavailable"): PaddockError {
  const error = ConnectError.from(reason);
  const [failure] = error.findDetails(FailureSchema);
  const code = failure && isErrorCode(failure.code) ? failure.code : unreachable;
  return new PaddockError(code, error.rawMessage, { cause: reason });
}

/** The code of whatever was thrown, also by Connect itself. */
export function errorCodeOf(error: unknown): ErrorCode {
  if (!(error instanceof ConnectError)) return toPaddockError(error).code;
  const status = Code[error.code].replace(/\B[A-Z]/g, "_$&").toLowerCase();
  return fromConnectError(error, isErrorCode(status) ? status : "internal").code;
}
