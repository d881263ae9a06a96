#!/bin/sh
# usage: KUBEADM CERTIFICATES_DIR PHASE...
# Reads "base64(NAME) base64(CONTENT)" lines until "end", runs each `kubeadm init phase` on them, and
# prints "NAME base64(CONTENT)" for each manifest, and for the kubelet's config. A file named
# "environment" holds NAME=VALUE lines for kubeadm.
#
# It all happens in memory, in a private mount over /etc/kubernetes, so the node is left untouched. That
# also hides a worker's ca.crt, which kubeadm would take for half of an external CA.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -m sh -c "$SELF" "$0" "$@"
mount -t tmpfs -o mode=700 cpjoin /etc/kubernetes
kubeadm=$1
for dir in "$2" /var/lib/kubelet; do
  [ ! -d "$dir" ] || mount -t tmpfs -o mode=700 cpjoin "$dir"
done
shift 2
mkdir -p /etc/kubernetes/render/patches
cd /etc/kubernetes/render

while read -r name content && [ "$name" != end ]; do
  printf %s "$content" | base64 -d >"$(printf %s "$name" | base64 -d)"
done
[ "$name" = end ]
while IFS= read -r setting; do export "${setting?}"; done <environment

for phase; do
  out=$PWD/out-${phase% *}
  mkdir "$out"
  # shellcheck disable=SC2086 # a phase is two words
  { KUBEADM_INIT_DRYRUN_DIR=$out "$kubeadm" init phase $phase --config kubeadm.yaml --dry-run >/dev/null 2>"$out.log" || cp "$out.log" failed; } &
done
wait
if [ -e failed ]; then cat failed >&2 && exit 1; fi

# Releases differ in how deep below that directory they write.
for manifest in out-*/*.yaml out-*/*/*.yaml out-*/*/*/*.yaml; do
  [ ! -e "$manifest" ] || echo "${manifest##*/} $(base64 -w0 <"$manifest")"
done
