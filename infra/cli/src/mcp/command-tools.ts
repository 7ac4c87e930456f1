import { randomBytes } from "node:crypto";
import type { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import * as z from "zod";
import { hasCode } from "#errors";
import type { Exit, Output, Process } from "#sdk";
import { addTool, DESTROYS, READS, sandboxId, user } from "./add-tool.ts";
import type { Allowance } from "./allowance.ts";
import { Excerpt, PAGE_BYTES, wholeCharacters } from "./excerpt.ts";

/** Agents write for bash, which not every image has. */
const SHELL = ["/bin/sh", "-c", 'command -v bash >/dev/null && exec bash -c "$1"; exec /bin/sh -c "$1"', "sh"];
/** An offset that no stream reaches, so that the guest sends none of it. */
const BEYOND = 2 ** 52;
const CLEAN_UP_MS = 5000;

const processId = z.string().max(64).describe("As run_command gave it");
const waitSeconds = (seconds: number): z.ZodDefault<z.ZodNumber> =>
  z.number().min(1).max(3600).default(seconds).describe("How long to wait for the command's end");

/** `z.record` alone would drop a variable named `__proto__` in silence. */
const variables = z.preprocess(
  (given, context) => {
    if (Object.hasOwn(Object(given), "__proto__")) context.addIssue("must have no variable named __proto__");
    return given;
  },
  z.record(z.string(), z.string()),
);

export function addCommandTools(server: McpServer, allowance: Allowance): void {
  addTool(server, "run_command", {
    description:
      "Runs a shell command. One that has not ended after waitSeconds keeps running, so give a server a short wait. " +
      "Long output is cut in the middle. read_output gives what was cut and what comes later.",
    input: {
      sandbox: sandboxId,
      command: z.string().min(1).max(100_000).describe("For bash, or sh in an image without it. It gets no input"),
      cwd: z.string().max(4096).optional().describe("Default: the user's home"),
      env: variables.optional(),
      user,
      // Clients give up on a call after 60 s unless they are told otherwise.
      waitSeconds: waitSeconds(45),
    },
    hints: { destructiveHint: true },
    async run({ sandbox: sandboxId, command, waitSeconds, ...options }, signal) {
      const sandbox = allowance.find(sandboxId);
      const id = `proc-${randomBytes(8).toString("hex")}`;
      const excerpts = { stdout: new Excerpt(), stderr: new Excerpt() };
      try {
        const process = await sandbox.start([...SHELL, command], { ...options, id, detach: true, signal });
        const exit = await readFor(process, waitSeconds, (output) => void excerpts[output.stream].add(output));
        return { process: id, ...status(exit), stdout: excerpts.stdout.result(), stderr: excerpts.stderr.result() };
      } catch (error) {
        if (signal.aborted)
          await (await sandbox.attach(id, { signal: AbortSignal.timeout(CLEAN_UP_MS) }))[Symbol.asyncDispose]();
        throw error;
      }
    },
  });

  addTool(server, "read_output", {
    description:
      `Reads up to ${PAGE_BYTES} bytes of a command's output, or waits for its end. Go on from nextOffset while ` +
      "`more` or `running` is true. The sandbox keeps the last 4 MiB or more; missedBytes counts what is gone.",
    input: {
      sandbox: sandboxId,
      process: processId,
      stream: z.enum(["stdout", "stderr"]).default("stdout"),
      offset: z.int().min(0).max(BEYOND).default(0),
      waitSeconds: waitSeconds(5),
    },
    hints: READS,
    async run({ sandbox, process: id, stream, offset, waitSeconds }, signal) {
      const from = { stdoutOffset: BEYOND, stderrOffset: BEYOND, [`${stream}Offset`]: offset };
      const process = await allowance.find(sandbox).attach(id, { ...from, signal });
      const chunks: Uint8Array[] = [];
      let [size, missedBytes, more] = [0, 0, false];
      const exit = await readFor(process, waitSeconds, (output) => {
        // A page has no gap inside it.
        more = size > 0 && output.missedBytes > 0;
        if (more) return true;
        chunks.push(output.data);
        size += output.data.length;
        missedBytes += output.missedBytes;
        more = size > PAGE_BYTES;
        return more;
      });
      const all = Buffer.concat(chunks).subarray(0, PAGE_BYTES);
      const page = exit || (more && size <= PAGE_BYTES) ? all : wholeCharacters(all);
      const nextOffset = offset + missedBytes + page.length;
      return { text: page.toString(), nextOffset, missedBytes, more, ...(more ? {} : status(exit)) };
    },
  });

  addTool(server, "kill_command", {
    description: "Ends a command and all that it started.",
    input: { sandbox: sandboxId, process: processId },
    hints: DESTROYS,
    async run({ sandbox, process: id }, signal) {
      const process = await allowance.find(sandbox).attach(id, { stdoutOffset: BEYOND, stderrOffset: BEYOND, signal });
      try {
        await process.kill();
        return status(await process.wait());
      } finally {
        process.disconnect();
      }
    },
  });
}

/** Gives the exit, unless the time is up first or `take` has had enough. */
async function readFor(
  process: Process,
  seconds: number,
  take: (output: Output) => boolean | undefined,
): Promise<Exit | undefined> {
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    process.disconnect();
  }, seconds * 1000);
  try {
    for await (const output of process) if (take(output)) return undefined;
    return await process.wait();
  } catch (error) {
    if (isLate && hasCode(error, "canceled")) return undefined;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

function status(exit: Exit | undefined): Record<string, unknown> {
  return exit ? { running: false, exitCode: exit.exitCode } : { running: true };
}
