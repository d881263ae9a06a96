#!/bin/sh
# usage: CERTIFICATES_DIR, with a JoinConfiguration on stdin
# Has kubeadm issue this node's certificates and kubeconfigs.
set -eu
config=$(cat)
phase() { printf '%s\n' "$config" | kubeadm join phase control-plane-prepare "$1" --config /dev/stdin >/dev/null; }
phase certs &
failed=0
phase kubeconfig || failed=$?
wait $!
[ $failed -eq 0 ]

# kubeadm does not sync, and after a power cut a voting member must find its keys.
for file in "$1"/* "$1"/etcd/* /etc/kubernetes/*.conf /etc/kubernetes; do
  [ ! -e "$file" ] || set -- "$@" "$file"
done
sync -- "$@"
