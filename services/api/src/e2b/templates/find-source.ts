import type { ControlCall } from "../control/control-call.ts";
import { findSnapshots } from "../control/snapshots.ts";
import { joinName, splitName } from "./names.ts";

/** What Paddock calls the template or the snapshot that a client names. A template goes first. */
export async function findSource(call: ControlCall, text: string): Promise<string> {
  if (text.startsWith("snap-")) return text;
  const name = joinName(...splitName(text));
  if ((await call.native.snapshots.listTemplates({})).templates.some((each) => each.name === name)) return name;
  for await (const { id } of findSnapshots(call, { name: text })) return id;
  return name;
}
