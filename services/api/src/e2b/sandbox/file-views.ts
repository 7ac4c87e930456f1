import { posix } from "node:path";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { PaddockError } from "#errors";
import { type FileChange, FileChangeKind, type FileEntry, FileKind } from "#proto/api/v1/file_pb";
import { type EntryInfoSchema, EventType, type FilesystemEventSchema, FileType } from "#proto/e2b/filesystem_pb";

/** E2B keeps a file's metadata in the extended attributes `user.e2b.*`. */
export const METADATA_PREFIX = "e2b.";

const TYPES: Partial<Record<FileKind, [FileType, string]>> = {
  [FileKind.FILE]: [FileType.FILE, "-"],
  [FileKind.FOLDER]: [FileType.DIRECTORY, "d"],
  [FileKind.LINK]: [FileType.SYMLINK, "L"],
};

const EVENTS: Partial<Record<FileChangeKind, EventType>> = {
  [FileChangeKind.CREATED]: EventType.CREATE,
  [FileChangeKind.WRITTEN]: EventType.WRITE,
  [FileChangeKind.REMOVED]: EventType.REMOVE,
  [FileChangeKind.MOVED]: EventType.RENAME,
  [FileChangeKind.METADATA]: EventType.CHMOD,
};

export function metadataOf({ attributes }: FileEntry): Record<string, string> {
  const own = Object.entries(attributes).filter(([name]) => name.startsWith(METADATA_PREFIX));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(METADATA_PREFIX.length), value]));
}

export function entryView(entry: FileEntry): MessageInitShape<typeof EntryInfoSchema> {
  const { path, kind, size, mode, owner, group, modifyTime, linkTarget } = entry;
  const [type, letter] = TYPES[kind] ?? [FileType.UNSPECIFIED, "?"];
  const isSymlink = kind === FileKind.LINK;
  return {
    ...{ path, type, size, owner, group, isSymlink },
    name: posix.basename(path) || "/",
    mode: mode & 0o777,
    permissions: letter + [..."rwxrwxrwx"].map((right, index) => (mode & (0o400 >> index) ? right : "-")).join(""),
    modifiedTime: modifyTime,
    symlinkTarget: isSymlink ? posix.resolve("/", posix.dirname(path), linkTarget) : undefined,
    metadata: metadataOf(entry),
  };
}

export function changeView({ kind, path, entry }: FileChange): MessageInitShape<typeof FilesystemEventSchema> {
  const type = EVENTS[kind];
  // E2B has no event for this, and a watch that goes on would hide the gap.
  if (!type) throw new PaddockError("file_changed", "changes came faster than they were read; list and watch again");
  return { name: path || ".", type, entry: entry && entryView(entry) };
}
