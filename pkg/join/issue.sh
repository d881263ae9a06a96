#!/bin/sh
# usage: KUBELET_CLIENT_CERTIFICATE, with a JoinConfiguration on stdin
# Has kubeadm issue this node's certificates and kubeconfigs, and prints the certificate named.
set -eu
config=$(cat)
phase() { printf '%s\n' "$config" | kubeadm join phase control-plane-prepare "$1" --config /dev/stdin >/dev/null; }
phase certs &
failed=0
phase kubeconfig || failed=$?
wait $! && [ $failed -eq 0 ] || exit 1
# Older releases of kubeadm leave these in the page cache.
sync -f /etc/kubernetes
cat "$1"
