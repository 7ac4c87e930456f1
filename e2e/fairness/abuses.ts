// Programs for a guest. Each prints one line once its abuse is at its height, and each ends by itself.
import { ADDRESSES } from "#testbed/internet";

const SECONDS = 240;

export const SPIN = `
  for i in $(seq 16); do timeout ${SECONDS} sh -c 'while :; do :; done' & done
  until [ "$(cut -d' ' -f4 /proc/loadavg | cut -d/ -f1)" -gt 16 ]; do sleep 0.1; done
  echo spinning; wait`;

/** It prints at 200 children, which is more than its VM's cgroup may have, and goes on to more than its memory holds. */
export const FORK = `
  mkfifo /tmp/never; exec 3<>/tmp/never
  (sleep ${SECONDS}; yes | head -n 20000 >&3) &
  for i in $(seq 20000); do
    read -r line <&3 &
    [ $i != 200 ] || echo forking
  done`;

/** It prints the status of the first process that wanted 4 GiB, and starts the next. */
export const FILL_MEMORY = `
  for i in $(seq 100); do python3 -Sc 'held = [b"x" * 2**24 for _ in range(256)]'; echo $?; done 2>/dev/null`;

export const USE_DISK = `
  for i in 1 2 3 4; do
    timeout ${SECONDS} sh -c "while :; do dd if=/dev/zero of=load-$i bs=64k count=64 oflag=direct,dsync conv=notrunc status=none; touch done-$i; done" &
  done
  until [ -e done-4 ]; do sleep 0.1; done
  echo writing; wait`;

/** More connections than a gateway takes, and then lookups as fast as it can send them. */
export const FLOOD_GATEWAY = [
  "python3",
  "-uc",
  `
import resource, socket, time
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
held = [socket.socket() for _ in range(1500)]
for each in held:
    each.setblocking(False)
    each.connect_ex(("${ADDRESSES.raw}", 7))
lookups, end, count = socket.socket(type=socket.SOCK_DGRAM), time.time() + ${SECONDS}, 0
while time.time() < end:
    count += 1
    query = b"\\0\\1\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\x08%08d\\4test\\0\\0\\1\\0\\1" % count
    lookups.sendto(query, ("${ADDRESSES.resolver}", 53))
    if count == 3000: print("flooding")
`,
];

export const FLOOD_OUTPUT = `exec timeout ${SECONDS} yes`;

export const FLOOD_CONSOLE = `yes | head -c 200000 >/dev/console; echo flooding; exec timeout ${SECONDS} yes >/dev/console`;

export const fillDisk = (mib: number) => `dd if=/dev/zero of=filler bs=4M count=${Math.floor(mib / 4)} oflag=direct`;
