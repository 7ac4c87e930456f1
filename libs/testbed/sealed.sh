#!/bin/sh
# Runs a command as root in a fresh network namespace that has loopback and no route out.
# Every step is an exec, so signals and the exit status need no forwarding.
set -eu

if [ $# -eq 0 ]; then
  echo "usage: npm run sealed -- COMMAND [ARGUMENT...]" >&2
  exit 2
fi
if [ "$(uname -s)" != Linux ]; then
  echo "The sealed network needs Linux. Run the tests on a Linux machine or VM." >&2
  exit 1
fi

set -- env "PATH=$PATH:/usr/sbin:/sbin" PADDOCK_SEALED=1 AWS_EC2_METADATA_DISABLED=true \
  unshare --net sh -c 'ip link set lo up && exec "$@"' sealed "$@"

[ "$(id -u)" -ne 0 ] || exec "$@"
if ! command -v sudo >/dev/null; then
  echo "The sealed network needs root. Run this as root, or as a user with sudo." >&2
  exit 1
fi
exec sudo --preserve-env "$@"
