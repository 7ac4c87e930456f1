import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile, truncate, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PaddockError } from "#errors";
import { run } from "#host";
import { emulatedKernelArguments, readHostCpu } from "#vmm";

export interface MachineOptions {
  /** Holds `initramfs`, and gets the machine's other files. */
  dir: string;
  kernelPath: string;
  virtiofsdPath: string;
  writable: string[];
  cpus: number;
  memoryMib: number;
  signal: AbortSignal;
}

/** With a one-shot timer the host now and then halted for good while it ran guests. A periodic one wakes it. */
const PERIODIC_TIMER = "nohz=off highres=off";

/** Runs the emulated host until it ends, and returns what its kernel, QEMU and the file server said. */
export async function runMachine(options: MachineOptions): Promise<string> {
  const { dir, signal } = options;
  await writeFile(join(dir, "scratch"), "");
  await truncate(join(dir, "scratch"), 64 * 2 ** 30);
  await run("mkfs.btrfs", ["--quiet", "--metadata", "single", join(dir, "scratch")]);

  const outputs = (["stdout", "stderr"] as const).map((name) =>
    createServer((socket) => socket.pipe(process[name], { end: false })).listen(join(dir, name)),
  );
  let log = "";
  const start = (program: string, args: string[]): ChildProcess => {
    const child = spawn(program, args, { cwd: dir, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (text) => {
      log = (log + text).slice(-4000);
    });
    return child;
  };
  const fileServer = start("bwrap", fileServerArguments(options));
  try {
    while (!existsSync(join(dir, "files"))) {
      if (fileServer.exitCode !== null) throw new PaddockError("setup_failed", `virtiofsd did not start: ${log}`);
      await sleep(20, undefined, { signal });
    }
    const qemu = start("qemu-system-x86_64", qemuArguments(options, (await readHostCpu()).tscKhz));
    signal.addEventListener("abort", () => qemu.kill("SIGKILL"));
    await once(qemu, "close");
    return (await readFile(join(dir, "console"), "utf8").catch(() => "")).slice(-4000) + log;
  } finally {
    fileServer.kill("SIGKILL");
    await Promise.all(outputs.map((server) => once(server.close(), "close")));
  }
}

/** QEMU ends when this server does, and the server when its parent does. */
function fileServerArguments({ dir, writable, virtiofsdPath }: MachineOptions): string[] {
  return [
    ["--die-with-parent", "--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"],
    ["--tmpfs", "/run", ...writable.flatMap((folder) => ["--bind", folder, folder])],
    [virtiofsdPath, `--socket-path=${join(dir, "files")}`, "-o", "source=/,cache=always,sandbox=chroot"],
  ].flat();
}

function qemuArguments({ kernelPath, cpus, memoryMib }: MachineOptions, tscKhz: number): string[] {
  const port = (name: string, number: number): string[] => [
    ...["-chardev", `socket,id=${name},path=${name}`],
    ...["-device", `virtserialport,chardev=${name},nr=${number}`],
  ];
  return [
    ["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "file:console"],
    ["-machine", "microvm,acpi=on,pit=on,rtc=on,memory-backend=memory", "-global", "virtio-mmio.force-legacy=off"],
    ["-accel", "tcg,tb-size=1024", "-cpu", "max,la57=off,erms=off", "-smp", String(cpus), "-m", String(memoryMib)],
    ["-object", `memory-backend-memfd,id=memory,share=on,size=${memoryMib}M`],
    ["-kernel", kernelPath, "-initrd", "initramfs"],
    [
      "-append",
      `console=ttyS0 quiet panic=-1 nokaslr init_on_alloc=0 ${PERIODIC_TIMER} ${emulatedKernelArguments(tscKhz)}`,
    ],
    ["-chardev", "socket,id=files,path=files", "-device", "vhost-user-fs-device,chardev=files,tag=machine"],
    ["-drive", "id=scratch,if=none,format=raw,file=scratch,cache=unsafe", "-device", "virtio-blk-device,drive=scratch"],
    ["-device", "virtio-rng-device", "-device", "virtio-serial-device", ...port("stdout", 1), ...port("stderr", 2)],
  ].flat();
}
