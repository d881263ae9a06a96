#!/bin/sh
# usage: KUBEADM CERTIFICATES_DIR BINDING ADD_ON...
# Reads "base64(NAME) base64(CONTENT)" lines until "end", and prints "ADD_ON base64(MANIFESTS)" for each add-on. Prints
# "binding" too if that kubeadm knows the ClusterRoleBinding. A private mount keeps the node untouched.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -m sh -c "$SELF" "$0" "$@"
kubeadm=$1
mount -t tmpfs -o mode=700 cpjoin /etc/kubernetes
[ ! -d "$2" ] || mount -t tmpfs -o mode=700 cpjoin "$2"
if grep -qF -- "$3" "$kubeadm"; then echo binding; fi
shift 3
mkdir -p /etc/kubernetes/render/patches
cd /etc/kubernetes/render

while read -r name content && [ "$name" != end ]; do
  printf %s "$content" | base64 -d >"$(printf %s "$name" | base64 -d)"
done
[ "$name" = end ]

# Before 1.32, kubeadm refuses --print-manifest beside --config. Its dry run calls no server, and prints the same
# objects but for a hash.
for addon; do
  "$kubeadm" init phase addon "$addon" --print-manifest --config kubeadm.yaml >out 2>log </dev/null || {
    grep -qF 'can not mix' log || { cat log >&2 && exit 1; }
    KUBEADM_INIT_DRYRUN_DIR=$PWD "$kubeadm" init phase addon "$addon" --dry-run --config kubeadm.yaml >log </dev/null
    sed -n '/component-config\.hash:/d; s/^\[dryrun\] Attached object:$/---/p; s/^\t//p' log >out
  }
  echo "$addon $(base64 -w0 <out)"
done
