/**
 * QEMU before 8.2 opens a memory file for writing even to map it privately, which a read-only snapshot refuses.
 * That is its only `open` whose flags are exactly `O_RDWR`. This seccomp program makes the call return 0 without
 * running it, so QEMU maps its standard input, where it is given the file, opened for reading.
 */
export function memoryFilter(): Buffer {
  const [load, jumpIfEqual, answer] = [0x20, 0x15, 0x06];
  const [callNumber, thirdArgument] = [0, 32];
  const [openat, readWrite] = [257, 2];
  const [returnZero, allow] = [0x00050000, 0x7fff0000];
  const program: [code: number, value: number, skipOtherwise?: number][] = [
    [load, callNumber],
    [jumpIfEqual, openat, 3],
    [load, thirdArgument],
    [jumpIfEqual, readWrite, 1],
    [answer, returnZero],
    [answer, allow],
  ];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, value, skipOtherwise = 0]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.writeUInt8(skipOtherwise, 8 * index + 3);
    bytes.writeUInt32LE(value, 8 * index + 4);
  }
  return bytes;
}
