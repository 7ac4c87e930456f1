export { ALERT_LIMITS, type Alert, AlertWatch, destinationOf } from "./alerts.ts";
export { type Claim, claimOf } from "./claim.ts";
export type { Command, OperationRequest } from "./command.ts";
export { findMismatch, type Platform, type VmmHost } from "./compatibility.ts";
export { hasEmptyingStalled, stepDeadlineMs, TIMEOUT_MS, transferredSnapshotId } from "./deadline.ts";
export { decide } from "./decide.ts";
export { answerDiskReport } from "./disk-pause.ts";
export { type DecisionContext, newEvent, type Payload } from "./draft.ts";
export { evolve, initialSandbox } from "./evolve.ts";
export { errorOf, failureOf } from "./failure.ts";
export { childCommands } from "./fork.ts";
export {
  type Contact,
  grantMs,
  hasExpired,
  hearBus,
  hearNode,
  isWitness,
  type LeaseView,
  longestGrantMs,
} from "./lease.ts";
export { type Action, assignmentOf, nextAction, orphanTombstone, tombstone } from "./next-action.ts";
export { type Labels, takesTenant } from "./node-labels.ts";
export {
  type Candidate,
  type CapacityRules,
  capacityOf,
  checkSizeFits,
  chooseNode,
  couldRun,
  type Need,
  vmmFor,
} from "./placement.ts";
export {
  awaitsSalvage,
  goneError,
  heldSnapshots,
  isAwake,
  isDeleting,
  isRebooting,
  quarantinedError,
  type Sandbox,
  sandboxStream,
  stateName,
} from "./sandbox.ts";
export { type DueRequest, dueRequest, earliestDueMs } from "./timers.ts";
export { BUILD_LABEL, DEFAULT_DISK_MIB, DEFAULT_SIZE, msOf, timeMsOf } from "./values.ts";
