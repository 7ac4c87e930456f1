import type { Operation } from "#proto/api/v1/operation_pb";
import type { CallOptions, ChangeOptions, Connection } from "./connection.ts";
import { toDuration } from "./units.ts";

export interface AuditOptions extends CallOptions {
  /** Default: the caller's, and for an operator all. */
  tenant?: string;
  /** From what age sandboxes and snapshots are reported. Default: seven days. */
  olderThanMs?: number;
}

export interface AuditFinding {
  severity: "high" | "medium" | "low";
  code: string;
  tenant: string;
  /** Such as "sandbox/sbx-…" or "key/first". */
  subject: string;
  message: string;
}

export interface AuditReport {
  /** The worst first. */
  findings: AuditFinding[];
  /** How many more there are, beyond 10,000. */
  omitted: number;
}

export interface ReleaseOptions extends ChangeOptions {
  /** Also all that descend from it by fork. */
  forks?: boolean;
}

export interface QuarantineOptions extends ReleaseOptions {
  reason?: string;
}

export async function audit(connection: Connection, options: AuditOptions): Promise<AuditReport> {
  const request = { tenant: options.tenant, olderThan: toDuration("olderThanMs", options.olderThanMs) };
  const { findings, omitted } = await connection.call(connection.rpc.containment.audit, request, options);
  return { findings: findings.map(({ $typeName: _, ...finding }) => finding as AuditFinding), omitted };
}

export async function quarantine(
  connection: Connection,
  sandboxId: string,
  options: QuarantineOptions,
): Promise<string[]> {
  const request = { sandboxId, forks: options.forks, reason: options.reason };
  const { operations } = await connection.accept(connection.rpc.containment.quarantineSandbox, request, options);
  return waitForAll(connection, operations, options);
}

export async function release(connection: Connection, sandboxId: string, options: ReleaseOptions): Promise<string[]> {
  const request = { sandboxId, forks: options.forks };
  const { operations } = await connection.accept(connection.rpc.containment.liftQuarantine, request, options);
  return waitForAll(connection, operations, options);
}

/** A failure is thrown only once the others are done too. */
async function waitForAll(connection: Connection, operations: Operation[], options: CallOptions): Promise<string[]> {
  const errors: unknown[] = [];
  for (const operation of operations) await connection.wait(operation, options).catch((error) => errors.push(error));
  if (errors.length > 0) throw errors[0];
  return operations.map(({ sandboxId }) => sandboxId);
}
