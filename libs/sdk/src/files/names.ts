import { isUtf8 } from "node:buffer";

/** Writes each byte that is not UTF-8 as NUL and two hex digits, as the API does. */
export function nameOfBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  let name = "";
  for (let at = 0; at < bytes.length; ) {
    const size = [1, 2, 3, 4].find((size) => isUtf8(bytes.subarray(at, at + size)));
    name += size ? bytes.toString("utf8", at, at + size) : `\0${bytes.toString("hex", at, at + 1)}`;
    at += size ?? 1;
  }
  return name;
}

/** Only bytes from 0x80 on are taken in that form, so that it cannot hide a slash or a dot. Any other NUL stays. */
export function bytesOfName(name: string): Buffer {
  const pieces = name.split(/\0([89a-f][0-9a-f])/);
  return Buffer.concat(pieces.map((piece, index) => Buffer.from(piece, index % 2 === 1 ? "hex" : "utf8")));
}

/** Joins with a slash, where either may be empty. */
export function below(folder: string, name: string): string {
  return folder === "" || name === "" || folder.endsWith("/") ? folder + name : `${folder}/${name}`;
}
