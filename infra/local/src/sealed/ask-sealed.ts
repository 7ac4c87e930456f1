import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type ErrorCode, PaddockError } from "#errors";
import { vmmSettings } from "#vmm";
import { binDir } from "../bin-dir.ts";
import type { Assets, Progress } from "../setup/index.ts";
import { prepare } from "../up.ts";

/** What a sealed process needs to start installations of its own. */
export interface Machine {
  assets: Assets;
  env: Record<string, string>;
}

export type SealedReply<Answer> = { answer: Answer } | { failure: { code: ErrorCode; message: string } };

/** Only these of the operator's settings are taken. The others could name a real store, resolver or collector. */
const MACHINE_SETTINGS = [...Object.keys(vmmSettings), "PADDOCK_KERNEL", "PADDOCK_INITRAMFS"];

export async function prepareMachine(progress: Progress): Promise<Machine> {
  const { assets, vmm } = await prepare(progress);
  const given = Object.entries(process.env).filter(([name, value]) => value && MACHINE_SETTINGS.includes(name));
  return { assets, env: { ...(Object.fromEntries(given) as Record<string, string>), ...vmm.env } };
}

/** Has a bundle answer a request as root, in a network namespace of its own with no route out. */
export async function askSealed<Answer>(bundle: string, request: Machine, signal: AbortSignal): Promise<Answer> {
  signal.throwIfAborted();
  const argv = ["unshare", "--net", process.execPath, join(binDir(), `${bundle}.mjs`)];
  const [program = "", ...args] = process.getuid?.() === 0 ? argv : ["sudo", "--", ...argv];
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  signal.addEventListener("abort", () => child.kill("SIGTERM"));
  child.stdin.on("error", () => {}).end(JSON.stringify(request));
  const [output, [status]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (status !== 0) throw new PaddockError("unsupported_host", `${program} ended with status ${status}`);
  const reply: SealedReply<Answer> = JSON.parse(output);
  if ("failure" in reply) throw new PaddockError(reply.failure.code, reply.failure.message);
  return reply.answer;
}
