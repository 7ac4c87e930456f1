import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, PaddockError } from "#errors";
import { DEBIAN_KEYRING } from "./bootstrap-debian.ts";
import type { Progress } from "./cache.ts";
import { runRootScript, searchPath } from "./run-program.ts";

/** Packages, each with a look for what it provides. A program from anywhere else is as good. */
export type Needs = Record<string, () => unknown>;

export const TO_RUN: Needs = {
  postgresql: findPostgresBinDir,
  "nats-server": () => findProgram("nats-server"),
  "qemu-system-x86": () => findProgram("qemu-system-x86_64"),
  bubblewrap: () => findProgram("bwrap"),
  "btrfs-progs": () => findProgram("mkfs.btrfs"),
  nftables: () => findProgram("nft"),
  iproute2: () => findProgram("ip"),
  e2fsprogs: () => findProgram("mkfs.ext4"),
  skopeo: () => findProgram("skopeo"),
  zstd: () => findProgram("zstd"),
  mount: () => findProgram("losetup"),
};
export const TO_BUILD_IMAGES: Needs = {
  mmdebstrap: () => findProgram("mmdebstrap"),
  "debian-archive-keyring": () => existsSync(DEBIAN_KEYRING),
  lz4: () => findProgram("lz4"),
};
export const TO_BUILD_AGENT: Needs = { "golang-go": () => findProgram("go") };

/** Exists while apt runs. Its comment names the packages, so that an interrupted installation is finished later. */
const NO_CLUSTER = "/etc/postgresql-common/createcluster.d/paddock-setup.conf";

/**
 * Debian starts a package's service when it installs it, and again at each boot. Paddock runs private servers instead.
 * The policy file acts on this script's children alone, so one that an interruption leaves behind does no harm.
 */
const INSTALL = `
no_cluster=$1; shift
policy=/usr/sbin/policy-rc.d
mkdir -p "$(dirname "$no_cluster")"
printf '# %s\\ncreate_main_cluster = false\\n' "$*" > "$no_cluster"
if [ ! -e $policy ]; then
  printf '#!/bin/sh\\n[ -z "$PADDOCK_INSTALLING" ] || exit 101\\n' > $policy
  chmod 755 $policy
fi
export PADDOCK_INSTALLING=1 DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
dpkg --configure -a || true
apt-get update || true
status=0
apt-get install -y -f --no-remove --no-install-recommends -o DPkg::Lock::Timeout=600 "$@" || status=$?
for name; do
  case $name in nats-server | haproxy) rm -f /etc/systemd/system/*.wants/$name.service ;; esac
done
if grep -q PADDOCK_INSTALLING $policy; then rm $policy; fi
rm "$no_cluster"
exit $status
`;

export function missingPackages(needs: Needs): string[] {
  const unfinished = existsSync(NO_CLUSTER) ? /^# (.+)/.exec(readFileSync(NO_CLUSTER, "utf8"))?.[1]?.split(" ") : [];
  return [...new Set([...(unfinished ?? []), ...Object.keys(needs).filter((name) => !needs[name]?.())])];
}

export async function installPackages(needs: Needs, progress: Progress): Promise<void> {
  const missing = missingPackages(needs);
  if (missing.length === 0) return;
  if (!findProgram("apt-get")) {
    throw new PaddockError(
      "unsupported_host",
      `set-up installs packages only on Debian and Ubuntu; install your system's ${missing.join(", ")} and try again`,
    );
  }
  progress(`Installing with apt: ${missing.join(", ")}`);
  await runRootScript(INSTALL, [NO_CLUSTER, ...missing], {
    onLine: (line) => {
      if (/^(Need to get|Fetched|Setting up) /.test(line)) progress(`  ${line}`);
    },
  }).catch((cause: unknown) => {
    const advice = "check the network and apt's sources, or put these programs on PATH yourself, and try again";
    const message = `apt could not install ${missing.join(", ")}; ${advice}. ${messageOf(cause)}`;
    throw new PaddockError("setup_failed", message, { cause });
  });
}

export function findProgram(name: string): string | undefined {
  return searchPath()
    .map((dir) => join(dir, name))
    .find((path) => existsSync(path));
}

/** Debian keeps each major version's programs outside PATH. The newest is taken. */
export function findPostgresBinDir(): string | undefined {
  const root = "/usr/lib/postgresql";
  const versions = existsSync(root) ? readdirSync(root).sort((a, b) => Number(b) - Number(a)) : [];
  return [...versions.map((version) => join(root, version, "bin")), ...searchPath()].find((dir) =>
    ["initdb", "postgres"].every((name) => existsSync(join(dir, name))),
  );
}
