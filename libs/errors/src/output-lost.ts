import { PaddockError } from "./paddock-error.ts";

/** The error for a gap in a command's output. */
export function outputLost(bytes: number | bigint, stream: string): PaddockError {
  const what = `${bytes} bytes of ${stream} had left the sandbox's buffer before they were read`;
  return new PaddockError("output_lost", `${what}; run the command again, or send its output to a file`);
}
