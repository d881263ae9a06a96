#!/bin/sh
# usage: KUBEADM CERTIFICATES_DIR OUT [NAME SLOT ORIGINAL]..., with kubeadm's configuration on stdin
# Renews each ORIGINAL by putting it in the place of kubeadm's own file SLOT, in a private copy of the node's files
# in memory. The Nth result is saved as OUT/N, and its key, if that is a file of its own, as OUT/N.key.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -m sh -c "$SELF" "$0" "$@"
kubeadm=$1 pki=$2 out=$3
shift 3
umask 077
mkdir -p "$out/copy"
mount -t tmpfs -o mode=700 cpjoin "$out/copy"
cd "$out/copy"
mkdir kubernetes
cat >kubeadm.yaml

# The mounts will hide the originals.
count=0
for word; do
  [ $((count % 3)) -ne 2 ] || cp -L -- "$word" "original-$((count / 3))"
  count=$((count + 1))
done
cp -RL "$pki" pki
mount --bind kubernetes /etc/kubernetes
mkdir -p "$pki"
mount --bind pki "$pki"

count=0
while [ $# -gt 0 ]; do
  cp "original-$count" "$2"
  "$kubeadm" certs renew "$1" --config kubeadm.yaml >/dev/null
  # An earlier run's copies may be hard links to live files.
  rm -f "$out/$count" "$out/$count.key"
  cp "$2" "$out/$count"
  case $2 in *.crt) cp "${2%.crt}.key" "$out/$count.key" ;; esac
  count=$((count + 1))
  shift 3
done
