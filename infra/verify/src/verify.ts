import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { PaddockError } from "#errors";
import { readPolicyFile } from "#policy";
import { vmmSettings } from "#vmm";
import { binDir } from "../../local/src/bin-dir.ts";
import { prepare } from "../../local/src/index.ts";
import type { Progress } from "../../local/src/setup/index.ts";
import type { Report } from "./report.ts";
import { chooseChecks, type VerifyChoices, type VerifyReply, type VerifyRequest } from "./request.ts";

export { asJunit, asText } from "./report.ts";

/** Only these of the operator's settings are taken. The others could name a real store, resolver or collector. */
const MACHINE_SETTINGS = [...Object.keys(vmmSettings), "PADDOCK_KERNEL", "PADDOCK_INITRAMFS"];

/** Runs the checks in a root process that has a network namespace of its own, with no route out. */
export async function verify(choices: VerifyChoices, progress: Progress, signal: AbortSignal): Promise<Report> {
  if (choices.policy) readPolicyFile(choices.policy.text, choices.policy.name);
  chooseChecks(choices);
  const { assets, vmm } = await prepare(progress);
  const given = Object.entries(process.env).filter(([name, value]) => value && MACHINE_SETTINGS.includes(name));
  const env = { ...(Object.fromEntries(given) as Record<string, string>), ...vmm.env };
  const request: VerifyRequest = { ...choices, assets, env };

  signal.throwIfAborted();
  const argv = ["unshare", "--net", process.execPath, join(binDir(), "verify-sealed.mjs")];
  const [program = "", ...args] = process.getuid?.() === 0 ? argv : ["sudo", "--", ...argv];
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  signal.addEventListener("abort", () => child.kill("SIGTERM"));
  child.stdin.on("error", () => {}).end(JSON.stringify(request));
  const [output, [status]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (status !== 0) throw new PaddockError("unsupported_host", `${program} ended with status ${status}`);
  const reply: VerifyReply = JSON.parse(output);
  if ("failure" in reply) throw new PaddockError(reply.failure.code, reply.failure.message);
  return reply.report;
}
