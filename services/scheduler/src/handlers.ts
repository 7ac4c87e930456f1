import { create, type MessageInitShape } from "@bufbuild/protobuf";
import type { Delivery } from "#bus";
import { answerDiskReport, failureOf } from "#domain";
import { PaddockError } from "#errors";
import type { Event, EventSchema } from "#proto/events/v1/event_pb";
import { IntentSchema } from "#proto/events/v1/operation_pb";
import type {
  EnvironmentRequestSchema,
  EnvironmentResponseSchema,
  HeartbeatSchema,
  LeaseGrantSchema,
  ReportSchema,
} from "#proto/node/v1/control_pb";
import { inSpan, newId } from "#service";
import { findSandbox, idIn, nodeStream, readEnvironment, readHooks, type State } from "#state";
import type { Fleet } from "./fleet/fleet.ts";
import type { Driver } from "./sandboxes/driver.ts";
import { createHeadStart } from "./sandboxes/head-start.ts";

export interface Handlers {
  hint(delivery: Delivery<typeof EventSchema>): void;
  event(delivery: Delivery<typeof EventSchema>): Promise<void>;
  report(delivery: Delivery<typeof ReportSchema>): Promise<void>;
  heartbeat(delivery: Delivery<typeof HeartbeatSchema>): Promise<MessageInitShape<typeof LeaseGrantSchema>>;
  environment(
    delivery: Delivery<typeof EnvironmentRequestSchema>,
  ): Promise<MessageInitShape<typeof EnvironmentResponseSchema>>;
}

/** What arrives on the bus. An event only says where to look: the work follows from the sandbox as it is now. */
export function createHandlers({
  state,
  secret,
  driver,
  fleet,
}: {
  state: State;
  secret: string;
  driver: Driver;
  fleet: Fleet;
}): Handlers {
  const headStart = createHeadStart();

  async function advance({ stream, payload, traceparent }: Event): Promise<void> {
    const sandboxId = idIn(stream, "sandbox");
    if (!sandboxId || payload.case !== "operationAccepted") return;
    const span = { traceparent, sandboxId, operation: payload.value.kind };
    return inSpan("scheduler.advance", span, () => driver.advance(sandboxId));
  }

  return {
    hint: ({ message }) => headStart.onHint(message.operationId, () => advance(message)),

    async event({ message }) {
      switch (message.payload.case) {
        case "operationAccepted":
          return headStart.onEvent(message.operationId, () => advance(message));
        case "nodeDrained":
        case "nodeUndrained":
        case "nodeLabelsSet":
        case "tenantNodesSet":
        case "poolSet":
        case "poolDeleted":
        case "templateTagged":
        case "templateUntagged":
        case "templateDeleted":
          return fleet.sendPlans();
      }
    },

    report({ message: report, sender: nodeId, traceparent }) {
      const { sandboxId, epoch, taskExitCode: exitCode } = report;
      return inSpan("scheduler.report", { traceparent, sandboxId }, async () => {
        await driver.run(sandboxId, nodeStream(nodeId), () => ({ kind: "report", nodeId, report }));
        if (report.fillsDisk || report.hasRoom) {
          const operationId = newId("op");
          await driver.run(sandboxId, nodeStream(nodeId), (sandbox) =>
            answerDiskReport(sandbox, { nodeId, report, operationId }),
          );
        }
        if (exitCode === undefined) return;
        const intent = create(IntentSchema, { kind: { case: "delete", value: {} } });
        const request = { operationId: newId("op"), intent, cause: "task" };
        await driver.run(sandboxId, nodeStream(nodeId), () => ({
          kind: "task-ended",
          nodeId,
          epoch,
          exitCode,
          request,
        }));
      });
    },

    heartbeat: ({ message, sender }) => fleet.hear(sender, message),

    async environment({ message: { sandboxId, epoch }, sender }) {
      const sandbox = await findSandbox(state.sql, sandboxId);
      if (sandbox?.nodeId === sender && sandbox.epoch === epoch) {
        const withheld = sandbox.spec?.onRestore?.withheld || sandbox.spec?.task?.withheld;
        const hooks = withheld ? await readHooks(state.sql, secret, sandboxId) : {};
        return { env: await readEnvironment(state.sql, secret, sandboxId), ...hooks };
      }
      return { failure: failureOf(new PaddockError("stale_epoch", `${sender} does not hold sandbox ${sandboxId}`)) };
    },
  };
}
