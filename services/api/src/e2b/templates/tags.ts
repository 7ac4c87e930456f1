import { type ControlCall, DONE, type Reply } from "../control/control-call.ts";
import { findSnapshots } from "../control/snapshots.ts";
import { StatusError } from "../errors.ts";

/** E2B deletes templates and snapshots by one route. */
export async function deleteTemplate(call: ControlCall): Promise<Reply> {
  let found = 0;
  for await (const { id: snapshotId } of findSnapshots(call, { name: call.id })) {
    await call.native.snapshots.deleteSnapshot({ snapshotId });
    found++;
  }
  if (found === 0) throw new StatusError(404, "no template or snapshot has that name");
  return DONE;
}
