import { type ErrorCode, toPaddockError } from "#errors";

const codes: Record<string, ErrorCode> = {
  ENOENT: "file_not_found",
  EEXIST: "file_exists",
  EACCES: "file_access_denied",
  EPERM: "file_access_denied",
  EROFS: "file_access_denied",
  ENOSPC: "disk_full",
  EDQUOT: "disk_full",
};

/** Gives a code to a refusal by this machine's file system. Any other error passes as it is. */
export function localError(error: unknown): unknown {
  if (!(error instanceof Error && "syscall" in error && "code" in error)) return error;
  const coded = toPaddockError(error, codes[String(error.code)] ?? "invalid_argument");
  coded.message = `on this machine: ${error.message.replace(/^\w+: /, "")}`;
  return coded;
}
