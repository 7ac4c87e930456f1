import { Code, ConnectError } from "@connectrpc/connect";
import { type ErrorCode, isErrorCode, PaddockError, toPaddockError } from "#errors";
import { type Failure, FailureSchema } from "#proto/events/v1/types_pb";

// For errors that the RPC layer or a proxy made. Any other status means that the connection failed.
const codesOfStatus: Partial<Record<Code, ErrorCode>> = {
  [Code.DeadlineExceeded]: "deadline_exceeded",
  [Code.PermissionDenied]: "permission_denied",
  [Code.ResourceExhausted]: "limit_exceeded",
  [Code.Unauthenticated]: "unauthenticated",
};

/** A code that is newer than this SDK becomes "internal", and keeps its message. */
export function failureError({ code, message }: Failure, options?: ErrorOptions): PaddockError {
  return new PaddockError(isErrorCode(code) ? code : "internal", message, options);
}

export function abortError(signal: AbortSignal): PaddockError {
  return toPaddockError(signal.reason, "canceled");
}

export function translateError(cause: unknown, url: string): PaddockError {
  if (!(cause instanceof ConnectError)) return toPaddockError(cause);
  const [failure] = cause.findDetails(FailureSchema);
  if (failure) return failureError(failure, { cause });
  const message = cause.rawMessage;
  const code = message.startsWith("serialize") ? "invalid_argument" : codesOfStatus[cause.code];
  if (code) return new PaddockError(code, message, { cause });
  if (cause.code === Code.Unimplemented) {
    const advice = "check the URL and the server's version";
    return new PaddockError("invalid_argument", `${url} does not serve this call (${message}); ${advice}`, { cause });
  }
  const advice = /certificate/i.test(message)
    ? "check the host's name, and give the root to trust as PADDOCK_CA"
    : "check the URL, or start it with `paddock up`";
  return new PaddockError("unavailable", `cannot reach Paddock at ${url} (${message}); ${advice}`, { cause });
}
