import type { Sandbox } from "#sdk";
import type { Uploads } from "../archives/uploads.ts";
import type { Build } from "../builds/build.ts";
import type { Workshop } from "../builds/workshop.ts";
import type { Stage } from "./stage.ts";

export interface StepParts {
  build: Build;
  workshop: Workshop;
  uploads: Uploads;
  /** Those that are finished, by their index. */
  stages: Map<number, Stage>;
}

/** Work on a disk, and all that decides its result beside that disk. */
export interface DiskWork {
  inputs: unknown;
  work(sandbox: Sandbox): Promise<void>;
}
