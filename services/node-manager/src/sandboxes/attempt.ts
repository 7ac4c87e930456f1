import { failureOf } from "#domain";
import { PaddockError } from "#errors";
import type { Report, Step } from "#proto/node/v1/control_pb";
import { failSpan, withAnySignal } from "#service";
import type { HeldSandbox, NodeParts } from "./held-sandbox.ts";
import { abortAtDeadline } from "./step-deadline.ts";
import { doStep } from "./steps.ts";

/** Does a step within its deadline. Meanwhile `held.step` can abort it. A failure is part of the outcome. */
export async function attempt(
  parts: NodeParts,
  held: HeldSandbox,
  { step, onBegun }: { step: Step; onBegun: () => void },
): Promise<Partial<Report>> {
  const controller = new AbortController();
  held.step = controller;
  held.rollbackId = step.goal.case === "start" && held.machine ? step.id : undefined;
  const unwatch = abortAtDeadline(parts.storage, step, controller);
  try {
    if (step.canceled) throw quarantined();
    return await withAnySignal({ signals: [controller.signal, parts.signal] }, (signal) => {
      const done = doStep(parts, held, step, signal);
      onBegun();
      return done;
    });
  } catch (error) {
    parts.log.warn({ err: error, sandboxId: held.entry.sandboxId, step: step.id }, "a step failed");
    failSpan(error);
    return { failure: failureOf(error) };
  } finally {
    unwatch();
    held.step = undefined;
    held.rollbackId = undefined;
  }
}

export function quarantined(): PaddockError {
  return new PaddockError("quarantined", "the sandbox was quarantined first");
}
