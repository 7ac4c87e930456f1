// Runs a command as root in an emulated Linux host that has working KVM, this machine's files and no network.
import { existsSync } from "node:fs";
import { mkdtemp, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { messageOf, PaddockError } from "#errors";
import { findProgram, installPackages } from "../../local/src/setup/host-packages.ts";
import { setup } from "../../local/src/setup/index.ts";
import { bundledTests } from "./bundled-tests.ts";
import { hostInitramfs } from "./initramfs.ts";
import { runMachine } from "./machine.ts";

const program = new Command("npm run kvm-host --")
  .argument("<command...>")
  .option("--mocha", "the command is test files and mocha's flags, to be compiled before the host starts")
  .option("--write <folder>", "let the command change this folder; may be repeated", (a, b: string[]) => [...b, a], [])
  .option("--cpus <count>", "the host's CPUs", Number, Math.max(1, Math.min(4, availableParallelism() - 1)))
  .option("--memory <mib>", "the host's memory", Number, 6144)
  .passThroughOptions()
  .parse();
const options = program.opts<{ mocha?: boolean; write: string[]; cpus: number; memory: number }>();

const findVirtiofsd = (): string | undefined => ["/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"].find(existsSync);
const findBusybox = (): string | undefined =>
  existsSync("/usr/share/doc/busybox-static") ? findProgram("busybox") : undefined;

function environment(): Record<string, string> {
  const passed = Object.entries(process.env).filter(([name]) => /^(PADDOCK_|OTEL_|NODE_|(PATH|HOME|LANG)$)/.test(name));
  return { PADDOCK_DEADLINE_SCALE: "10", ...Object.fromEntries(passed), PADDOCK_SEALED: "1", TMPDIR: "/scratch" };
}

async function main(dir: string, signal: AbortSignal): Promise<number> {
  const progress = (text: string): void => console.error(text);
  const { kernelPath } = await setup({ progress });
  await installPackages({ virtiofsd: findVirtiofsd, "busybox-static": findBusybox }, progress);
  const [virtiofsdPath, busyboxPath] = [findVirtiofsd(), findBusybox()];
  if (!virtiofsdPath || !busyboxPath) throw new PaddockError("setup_failed", "install virtiofsd and busybox-static");

  const writable = await Promise.all([dir, ...options.write].map((folder) => realpath(folder)));
  const statusPath = join(dir, "status");
  const argv = options.mocha ? await bundledTests(program.args, dir) : program.args;
  const job = { argv, cwd: process.cwd(), env: environment(), writable, statusPath };
  await writeFile(join(dir, "initramfs"), await hostInitramfs(job, busyboxPath));
  const size = { cpus: options.cpus, memoryMib: options.memory };
  const log = await runMachine({ dir, kernelPath, virtiofsdPath, writable, signal, ...size });
  signal.throwIfAborted();
  if (existsSync(statusPath)) return Number(await readFile(statusPath, "utf8"));
  throw new PaddockError("vmm_failed", `the emulated host ended before the command did:\n${log}`);
}

const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interrupted.abort());
const dir = await mkdtemp(join(tmpdir(), "paddock-kvm-host-"));
try {
  process.exitCode = await main(dir, interrupted.signal);
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 125;
} finally {
  await rm(dir, { recursive: true, force: true });
}
