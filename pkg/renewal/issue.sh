#!/bin/sh
# usage: CERTIFICATES_DIR KUBEADM PHASE CA LEAF, with kubeadm's configuration on stdin
# Has kubeadm issue a serving certificate and its key, in memory, and prints each as a line of base64.
# CA and LEAF are files below the directory, without .crt or .key.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -m sh -c "$SELF" "$0" "$@"
umask 077
exec 3<"$1/$4.crt" 4<"$1/$4.key"
mount -t tmpfs -o mode=700 cpjoin "$1"
cd "$1"
mkdir etcd
cat >kubeadm.yaml
cat <&3 >"$4.crt"
cat <&4 >"$4.key"
"$2" init phase certs "$3" --config kubeadm.yaml >/dev/null
for file in "$5.crt" "$5.key"; do
  base64 -w0 <"$file"
  echo
done
