import { readFileSync } from "node:fs";
import { messageOf, PaddockError } from "#errors";
import type { PolicyOptions } from "#sdk";

export interface PolicyFlags {
  policy?: string;
  allow?: string[];
}

export function nameOfFile(path: string): string {
  return path === "-" ? "stdin" : path;
}

export function policyOptions({ policy: path, allow }: PolicyFlags): PolicyOptions {
  return { policy: path === undefined ? undefined : readText(path), policyName: path && nameOfFile(path), allow };
}

/** Windows saves text as UTF-16, with a mark at the start. "-" is standard input. */
export function readText(path: string): string {
  try {
    const bytes = readFileSync(path === "-" ? 0 : path);
    const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
    return new TextDecoder(encoding).decode(bytes);
  } catch (error) {
    throw new PaddockError("invalid_argument", `cannot read the policy file ${path}: ${messageOf(error)}`);
  }
}
