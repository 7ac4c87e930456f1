export { touchSandboxes } from "./activity.ts";
export {
  type ApiKey,
  addApiKey,
  type CallerKey,
  countApiKeys,
  findApiKey,
  findApiKeys,
  findApiKeysByHash,
  forgetMintedKeys,
  hashKey,
  type KeyLimits,
  keyStream,
  listApiKeys,
  lockApiKeys,
  revokeApiKey,
  SCOPES,
  type Scope,
} from "./api-keys.ts";
export { countEvents, countOpenOperations, countSandboxes, countStoredSnapshots } from "./counts.ts";
export { addE2bBuild, type E2bBuildRow, findE2bBuild, findE2bBuildIds, updateE2bBuild } from "./e2b/builds.ts";
export {
  addE2bGrant,
  type E2bGrant,
  forgetEndedE2b,
  listE2bGrants,
  readE2bSettings,
  writeE2bSettings,
} from "./e2b/sandboxes.ts";
export {
  readEnvironment,
  readHooks,
  unsealEnvironment,
  type WithheldHooks,
  writeEnvironment,
  writeHooks,
} from "./environments.ts";
export { eventOf, idIn, payloadType, projectEvents } from "./event-codec.ts";
export { finishOperation } from "./finish-operation.ts";
export { admitNode, admitNodes, callingNode } from "./fleet/admit-node.ts";
export { revokedBusUsers } from "./fleet/bus-users.ts";
export {
  identityIn,
  isJoinTokenRevoked,
  joinTokenStream,
  listIdentities,
  lockIdentities,
  type NodeIdentity,
} from "./fleet/identities.ts";
export { labelsOfNode, nodeLabelsOf } from "./fleet/labels.ts";
export {
  describeHolders,
  findLargestNode,
  findNode,
  listNodeStates,
  listNodes,
  lockNode,
  type NodeRecord,
  type NodeState,
  nodeStream,
  writeNodeStatus,
} from "./fleet/nodes.ts";
export { listPools, POOL_STREAM } from "./fleet/pools.ts";
export { readNodeSeen, writeNodeSeen } from "./fleet/sightings.ts";
export { expectOperations } from "./measure-events.ts";
export {
  findLatestOperation,
  findOperation,
  listOperations,
  lockIdempotencyKey,
  movesOf,
  type OperationRecord,
  openOperations,
  openOperationsOfKind,
} from "./operations.ts";
export { appendRecords, expireRecords, recordSource, storeRecords } from "./records.ts";
export {
  beginGeneration,
  endHoldForBackup,
  findDistrustedRestore,
  findPendingRestore,
  holdForBackup,
  isRestorePending,
  mayCollectGarbage,
  type PendingRestore,
  RESTORE_STREAM,
  type Restored,
  type RestoreWatch,
  type Witness,
  watchRestore,
} from "./restores.ts";
export { REVOCATION_TYPES } from "./revocations/carry-over.ts";
export { createLedgerWriter, readLedger, shareLedger } from "./revocations/ledger.ts";
export { revokeAllBefore } from "./revocations/revoke-all.ts";
export { checkOf, compareKeys, findLastRotation, lockForRotation, refuseOldKeys } from "./rotation/key-checks.ts";
export { type RevokedByRotation, recordRotation } from "./rotation/record-rotation.ts";
export { rewriteColumn } from "./rotation/rewrite-column.ts";
export { type Checkpoint, findCheckpoint, listCheckpoints, SAVED_DISK_PREFIX } from "./sandboxes/checkpoints.ts";
export { findPreviews, type PreviewRecord } from "./sandboxes/previews.ts";
export {
  busySandboxIds,
  dueSandboxes,
  findSandbox,
  findSandboxes,
  listSandboxes,
  lockSandbox,
  placedSandboxIds,
  type Reach,
  type SandboxQuery,
  sandboxesOn,
  someAwakeSandboxes,
} from "./sandboxes/queries.ts";
export { findRoute, type Route } from "./sandboxes/route.ts";
export { runCommand } from "./sandboxes/run-command.ts";
export { eraseTraces, sealPlainValues } from "./seal-plain-values.ts";
export { type EncryptedColumn, SEALED_COLUMNS, type SealedKind, sealValue, unsealValue } from "./sealed-values.ts";
export {
  deleteSealedSecret,
  findSealedSecret,
  listSecrets,
  secretMayGoTo,
  secretsStream,
  writeSealedSecret,
} from "./secrets/secrets.ts";
export { countSpends, spendsStream } from "./secrets/spends.ts";
export { openServiceState, POOL_SIZES } from "./service-state.ts";
export { findSpansUnder, storeSpans } from "./spans.ts";
export { openState, projections, type State, type StateTransaction, stateSettings } from "./state.ts";
export {
  findNeededSnapshots,
  findStoredSnapshots,
  type StoredSnapshot,
  snapshotStream,
} from "./store/stored-snapshots.ts";
export {
  checkOfEvent,
  countRemovedRecords,
  orderedPositions,
  type Positions,
  presentPositions,
  readEventPage,
  readRecordPage,
} from "./subscriptions.ts";
export {
  listTemplates,
  resolveTemplate,
  templateStream,
  tenantTemplatesStream,
  withConfigs,
  withTag,
  writeTemplateConfig,
} from "./templates/templates.ts";
export { findCommandRecording } from "./tenants/command-recording.ts";
export { listNatsUsers, natsUserStream } from "./tenants/nats-users.ts";
export { checkStorageLeft, spendRequest, usageOf } from "./tenants/quotas.ts";
export {
  findCeiling,
  findTenant,
  listTenants,
  lockTenant,
  OPERATOR_TENANT,
  type Tenant,
  tenantStream,
} from "./tenants/tenants.ts";
export { countTraffic } from "./traffic.ts";
export {
  addWebhook,
  deleteWebhook,
  listEnabledWebhooks,
  listWebhooks,
  lockWebhook,
  updateWebhook,
  type WebhookRecord,
  webhookStream,
} from "./webhooks.ts";
