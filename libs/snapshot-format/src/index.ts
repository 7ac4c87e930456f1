export { compress, decompress } from "./compression.ts";
export {
  checkStorageId,
  fileNames,
  isDigest,
  MANIFEST_VERSION,
  type Manifest,
  parseManifest,
  storageId,
} from "./manifest.ts";
export { PACKED_FILES, packTemplate, readTemplateStream, type TemplateFolder } from "./packed-template.ts";
export { MAX_PARTS, MAX_SEALED_PART_BYTES, OBJECT_FORMAT, openPart, PART_BYTES, sha256, writeParts } from "./parts.ts";
export { pipeThrough } from "./pipe-through.ts";
export {
  badStream,
  type Command,
  commandTypes,
  decodeCommands,
  encodeCommand,
  MAX_WRITE_BYTES,
  STREAM_HEADER,
} from "./send-stream.ts";
