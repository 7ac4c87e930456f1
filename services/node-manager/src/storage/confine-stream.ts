import { randomBytes } from "node:crypto";
import { badStream, type Command, commandTypes, decodeCommands, encodeCommand, STREAM_HEADER } from "#snapshot-format";
import { SUBVOLUME } from "./slots.ts";

const { subvolume, snapshot, makeFile, rename, link, unlink, write, clone, truncate, chmod, end } = commandTypes;

/** With no folder, symbolic link or device, a plain name is always a plain file in the new subvolume. */
const PASSED = new Set<number>([makeFile, rename, link, unlink, write, truncate, chmod]);
const DROPPED = new Set<number>([
  commandTypes.chown,
  commandTypes.setTimes,
  commandTypes.setXattr,
  commandTypes.removeXattr,
]);
const PLAIN_NAME = /^\w[\w.-]{0,63}$/;

/**
 * Lets a stream make one subvolume of plain files, from `baseUuid` alone. `btrfs receive` finds the source of a clone
 * by UUID on the whole filesystem, even from a chroot, so each UUID in the stream is replaced by one of ours. That also
 * makes it of no account which node made the base.
 */
export async function* confineStream(
  stream: AsyncIterable<Buffer>,
  { baseUuid, maxBytes }: { baseUuid: Buffer | undefined; maxBytes: number },
): AsyncGenerator<Buffer> {
  const ownUuid = randomBytes(16);
  const sources = new Map<string | undefined, Buffer>();
  let ended = false;
  let bytes = 0;

  function begin({ type, attributes }: Command): Buffer {
    if (type !== (baseUuid ? snapshot : subvolume) || !attributes.uuid) throw badStream("does not start from its base");
    if (baseUuid && attributes.cloneUuid) sources.set(attributes.cloneUuid.toString("hex"), baseUuid);
    sources.set(attributes.uuid.toString("hex"), ownUuid);
    const base = baseUuid && { cloneUuid: baseUuid, cloneTransaction: 0 };
    return Buffer.concat([
      STREAM_HEADER,
      encodeCommand(type, { path: SUBVOLUME, uuid: ownUuid, transaction: 1, ...base }),
    ]);
  }

  function confine(command: Command): Buffer | undefined {
    const { type, attributes } = command;
    bytes += command.bytes.length;
    if (bytes > maxBytes || ended) throw badStream("is longer than it should be");
    if (sources.size === 0) return begin(command);
    ended = type === end;
    if (ended || DROPPED.has(type) || (type === chmod && attributes.path?.length === 0)) return undefined;
    if (type !== clone && !PASSED.has(type)) throw badStream(`has a command that no snapshot needs (${type})`);
    for (const path of [attributes.path, attributes.pathTo, attributes.pathLink, attributes.clonePath]) {
      if (path && !PLAIN_NAME.test(path.toString("latin1"))) throw badStream("names a path outside its subvolume");
    }
    if (attributes.mode && (attributes.mode.length !== 8 || attributes.mode.readBigUInt64LE() > 0o777n)) {
      throw badStream("sets a special mode");
    }
    if (type !== clone) return command.bytes;
    const cloneUuid = sources.get(attributes.cloneUuid?.toString("hex"));
    if (!cloneUuid) throw badStream("clones from a subvolume that is not its base");
    return encodeCommand(clone, { ...attributes, cloneUuid });
  }

  for await (const commands of decodeCommands(stream)) {
    for (const confined of commands.map(confine)) if (confined) yield confined;
  }
  if (!ended) throw badStream("is cut short");
  yield encodeCommand(end);
}
