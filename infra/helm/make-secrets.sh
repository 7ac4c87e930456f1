#!/bin/sh
# Turns the output of `paddock cluster init` into the secrets that the chart names. A repeat updates them.
set -eu

if [ $# -lt 2 ] || [ ! -f "$1/cluster.json" ]; then
  echo "usage: make-secrets.sh DIR RELEASE [KUBECTL_FLAG...], where \`paddock cluster init\` wrote DIR" >&2
  exit 2
fi
dir=$1 release=$2
shift 2

# cluster.json and client.env stay with the operator.
for path in "$dir"/*.env "$dir"/nats-* "$dir"/postgres; do
  name=$(basename "$path" .env)
  [ "$name" != client ] || continue
  if [ -d "$path" ]; then from=--from-file; else from=--from-env-file; fi
  secret=$(kubectl "$@" create secret generic "$release-$name" "$from=$path" --dry-run=client --output=json)
  # Applied by the client, it would have a second copy in an annotation.
  printf '%s\n' "$secret" | kubectl "$@" apply --server-side --filename=-
done
