#!/bin/sh
# usage: KUBEADM CERTIFICATES_DIR OUT FILE..., with kubeadm's configuration on stdin
# Has kubeadm renew a copy of the node's certificates, in memory, and saves the Nth FILE as OUT/N.
# Prints "binding" if this kubeadm's certificate for kubelets relies on a ClusterRoleBinding.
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
cp -L /etc/kubernetes/*.conf kubernetes
cp -RL "$pki" pki
mount --bind kubernetes /etc/kubernetes
mkdir -p "$pki"
mount --bind pki "$pki"

"$kubeadm" certs renew all --config kubeadm.yaml >/dev/null
count=0
for file; do
  rm -f "$out/$count"
  cp "$file" "$out/$count"
  count=$((count + 1))
done
! grep -qF kubeadm:apiserver-kubelet-client "$kubeadm" || echo binding
