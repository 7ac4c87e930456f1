/** Without content, a folder. */
export interface CpioFile {
  path: string;
  content?: Buffer;
}

/** The "newc" archive that Linux unpacks at boot. It holds no time or owner, so equal files give equal bytes. */
export function cpioArchive(files: CpioFile[]): Buffer {
  const records = [...files, { path: "TRAILER!!!" }].flatMap(({ path, content }: CpioFile, index) => {
    const name = Buffer.from(`${path}\0`);
    const mode = content ? 0o100755 : 0o40755;
    // inode, mode, uid, gid, links, time, size, four device numbers, the name's size, checksum
    const fields = [index + 1, mode, 0, 0, 1, 0, content?.length ?? 0, 0, 0, 0, 0, name.length, 0];
    const header = Buffer.from(`070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}`);
    return [Buffer.concat([header, name]), content ?? Buffer.alloc(0)];
  });
  return Buffer.concat(records.flatMap((record) => [record, Buffer.alloc(-record.length & 3)]));
}
