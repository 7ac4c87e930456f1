import type { AuditFilter, Paddock } from "#sdk";

/** The entries of an audit export, without its first and last line. */
export async function exported(client: Paddock, filter: AuditFilter = {}) {
  const lines = [];
  for await (const line of client.auditLog.export(filter)) lines.push(JSON.parse(line));
  return lines.slice(1, -1);
}
