#!/bin/sh
# usage: CERTIFICATES_DIR, with kubeadm's configuration on stdin
# Has kubeadm issue a serving certificate and its key, in memory, and prints each as a line of base64.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -m sh -c "$SELF" "$0" "$@"
umask 077
exec 3<"$1/ca.crt" 4<"$1/ca.key"
mount -t tmpfs -o mode=700 cpjoin "$1"
cd "$1"
cat >kubeadm.yaml
cat <&3 >ca.crt
cat <&4 >ca.key

kubeadm init phase certs apiserver --config kubeadm.yaml >/dev/null
for file in apiserver.crt apiserver.key; do
  base64 -w0 <$file
  echo
done
