import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { failureOf } from "#domain";
import { hasCode, toPaddockError } from "#errors";
import type { BuildJob } from "#proto/api/v1/builder_pb";
import { createPaddock } from "#sdk";
import { currentTraceparent, inSpan, type Logger, repeat } from "#service";
import type { Settings } from "../settings.ts";
import { StepError } from "../steps/step.ts";
import { openBuildLog } from "./build-log.ts";
import { type BuilderApi, persist } from "./builder-api.ts";
import { runBuild } from "./run-build.ts";
import { whileDiskHasRoom } from "./watch-disk.ts";

interface Parts {
  settings: Settings;
  api: BuilderApi;
  log: Logger;
  signal: AbortSignal;
}

const RETRY_MS = 1000;
/** An API that is starting is not worth a warning, so only this many failures in a row are logged. */
const QUIET_CLAIMS = 90;
const LAST_WORDS_MS = 5000;

/** Removes what an earlier process left, and nothing else that the folder may hold. */
export async function clearBuildDir(dir: string): Promise<void> {
  await mkdir(dir, { recursive: true, mode: 0o700 });
  for (const name of await readdir(dir)) if (/^op-\w{16}$/.test(name)) await rm(join(dir, name), { recursive: true });
}

/** Until `signal` aborts. The builds that are under way then fail. */
export async function takeBuilds(parts: Parts): Promise<void> {
  const { settings, api, log, signal } = parts;
  const running = new Set<Promise<void>>();
  await repeat({ name: "waiting for builds", everyMs: RETRY_MS, signal, log }, async () => {
    for (;;) {
      if (running.size >= settings.PADDOCK_BUILDS_AT_ONCE) await Promise.race(running);
      const { job } = await persist(api.claimBuild, {}, signal, QUIET_CLAIMS);
      if (!job) continue;
      const span = { traceparent: job.traceparent, operationId: job.id };
      const build: Promise<void> = inSpan("builder.build", span, () => serve(parts, job))
        .catch((err: unknown) => log.warn({ err, buildId: job.id }, "a build's end was not reported"))
        .finally(() => running.delete(build));
      running.add(build);
    }
  });
  await Promise.all(running);
}

async function serve({ settings, api, log, signal: stopping }: Parts, job: BuildJob): Promise<void> {
  const { id, apiKey, request } = job;
  if (!request) return;
  const dir = join(settings.PADDOCK_BUILD_DIR, id);
  const paddock = createPaddock({
    url: settings.PADDOCK_URL,
    apiKey,
    traceparent: currentTraceparent(),
    retryMs: Infinity,
  });
  const buildLog = openBuildLog(api, id);
  const outcome = await whileDiskHasRoom(
    { dir: settings.PADDOCK_BUILD_DIR, signals: [stopping, buildLog.ended] },
    async (signal) => {
      await mkdir(dir);
      return { digest: await runBuild({ id, request, settings, api, paddock, dir, log: buildLog, signal }) };
    },
  ).catch((cause: unknown) => {
    const error = toPaddockError(cause);
    if (error.code === "internal") log.error({ err: cause, buildId: id }, "a build failed");
    return { failure: failureOf(error), failedStep: cause instanceof StepError ? cause.stepNumber : 0 };
  });
  await rm(dir, { recursive: true, force: true });

  const signal = stopping.aborted ? AbortSignal.timeout(LAST_WORDS_MS) : stopping;
  try {
    // The end matters more than the last lines.
    await buildLog.close(signal).catch(() => {});
    await persist(api.finishBuild, { buildId: id, ...outcome }, signal);
  } catch (error) {
    if (!hasCode(error, "wrong_state")) throw error;
  }
}
