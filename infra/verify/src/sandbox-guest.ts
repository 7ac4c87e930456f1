import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { EgressRecord } from "#proto/events/v1/egress_pb";
import type { Paddock, Sandbox } from "#sdk";
import type { Internet } from "#testbed/internet";
import type { Guest } from "./subject.ts";

export function sandboxGuest(client: Paddock, sandbox: Sandbox, internet: Internet): Guest {
  let sinceMs = 0;
  let records: EgressRecord[] = [];
  const cursor = { after: 0n, afterRecord: 0n };
  return {
    async sh(line) {
      // On a slow host, the gateway takes longer to start than a resolver waits by default.
      const env = { RES_OPTIONS: "timeout:30" };
      const { exitCode, stdout, stderr } = await sandbox.run(line, { user: "root", env });
      return { code: exitCode, out: stdout + stderr };
    },
    async setPolicy(file) {
      await sandbox.policy.set(file);
      internet.seen.length = 0;
      sinceMs = Date.now();
    },
    async records() {
      for await (const { payload, position, recordPosition } of client.events({ sandbox: sandbox.id, ...cursor })) {
        if (recordPosition) cursor.afterRecord = recordPosition;
        else cursor.after = position;
        if (payload.case === "egress") records.push(payload.value);
      }
      records = records.filter(({ time }) => time && timestampMs(time) >= sinceMs);
      return records;
    },
  };
}
