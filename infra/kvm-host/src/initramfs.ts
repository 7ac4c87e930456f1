import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { cpioArchive } from "../../local/src/setup/cpio-archive.ts";
import { kernelDir } from "../../local/src/setup/kernel-builds.ts";
import { modulesInLoadOrder } from "../../local/src/setup/kernel-modules.ts";

export interface Job {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
  /** Folders whose changes reach this machine. */
  writable: string[];
  /** Gets the command's exit status. It lies in a writable folder. */
  statusPath: string;
}

/** Nothing loads a module on demand there, so this is all that the host, Paddock and its tests use. */
const modules = [
  ...["virtio_mmio", "virtio_blk", "virtio_console", "virtio_rng", "virtiofs", "kvm_amd"],
  ...["crc32c_generic", "btrfs", "overlay", "loop", "tun", "veth", "dummy", "tcp_diag"],
  ...["nf_tables", "nft_objref", "nft_reject_ipv4", "nft_reject_inet", "nft_tproxy", "nft_socket", "nft_ct"],
  ...["nft_limit", "nft_fib_inet", "nft_fib_ipv4", "nft_chain_nat", "nft_nat"],
];

function quoted(...words: string[]): string {
  return words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(" ");
}

/** The root is this machine's own, read-only, under a layer on the scratch disk that takes the changes. */
function firstStage(job: Job): string {
  return `#!/busybox sh
set -e
/busybox mkdir /bin /machine /scratch /new
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t devtmpfs dev /dev
mount -t virtiofs machine /machine
mount -t btrfs -o noatime,nodatasum,nobarrier /dev/vda /scratch
mkdir /scratch/upper /scratch/work
mkdir -m 1777 /scratch/tmp
mount -t overlay -o lowerdir=/machine,upperdir=/scratch/upper,workdir=/scratch/work root /new
mkdir -p /new/scratch
mount --bind /scratch/tmp /new/scratch
mount --move /dev /new/dev
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 -o favordynmods cgroup /new/sys/fs/cgroup
mount -t tmpfs -o mode=755 run /new/run
mkdir /new/dev/pts /new/dev/shm
mount -t devpts pts /new/dev/pts
mount -t tmpfs shm /new/dev/shm
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin; ln -s fd/1 /new/dev/stdout; ln -s fd/2 /new/dev/stderr
ln -s /tmp/tsx-0 /new/scratch/tsx-0; mkdir -p /new/tmp/tsx-0
for folder in ${quoted(...job.writable)}; do mount --bind "/machine$folder" "/new$folder"; done
ip link set lo up
hostname localhost
cp /busybox /job /new/run
exec switch_root /new /bin/sh /run/job
`;
}

/** Runs the command, then ends what it left running there, so that its output ends too. */
function secondStage({ argv, cwd, env, statusPath }: Job): string {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return `mkfifo /run/stdout /run/stderr
cat /run/stdout >$(echo /dev/vport*p1) & out=$!
cat /run/stderr >$(echo /dev/vport*p2) & err=$!
(cd ${quoted(cwd)} && exec env -i ${quoted(...variables, ...argv)}) </dev/null >/run/stdout 2>/run/stderr
echo $? >${quoted(statusPath)}
for process in /proc/[0-9]*; do
  case \${process#/proc/} in 1 | $out | $err) ;; *) kill -9 \${process#/proc/} 2>/dev/null ;; esac
done
wait $out $err
exec /run/busybox reboot -f
`;
}

export async function hostInitramfs(job: Job, busyboxPath: string): Promise<Buffer> {
  const ordered = await modulesInLoadOrder(join(kernelDir(), "modules"), modules);
  return cpioArchive([
    { path: "busybox", content: await readFile(busyboxPath) },
    { path: "init", content: Buffer.from(firstStage(job)) },
    { path: "job", content: Buffer.from(secondStage(job)) },
    { path: "modules" },
    ...ordered.map(({ name, content }, i) => ({ path: `modules/${String(i).padStart(2, "0")}-${name}.ko`, content })),
  ]);
}
