import type { ErrorCode } from "./error-codes.ts";

/** The one error type. The code is for programs; the message says what happened and what to do. */
export class PaddockError extends Error {
  override readonly name: string = "PaddockError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is PaddockError {
  return error instanceof PaddockError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Gives a code to whatever was thrown. The reasons of an `AbortSignal` get their own. */
export function toPaddockError(error: unknown, fallback: ErrorCode = "internal"): PaddockError {
  if (error instanceof PaddockError) return error;
  if (error instanceof Error && error.name === "AbortError") {
    return error.cause instanceof Error
      ? toPaddockError(error.cause, "canceled")
      : new PaddockError("canceled", error.message, { cause: error });
  }
  const code = error instanceof Error && error.name === "TimeoutError" ? "deadline_exceeded" : fallback;
  return new PaddockError(code, messageOf(error), { cause: error });
}
