#!/bin/sh
# usage: CERTIFICATES_DIR [CERTIFICATE...], with a JoinConfiguration and an InitConfiguration on stdin, a base64 line each
# Has kubeadm issue this node's certificates and kubeconfigs. Making keys is slow, so named certificates
# get a process each. With no name, join's own phase does them in turn; only that one suits an external CA.
set -eu
pki=$1
shift
read -r join_config
read -r init_config
run() { # CONFIG ARG...
  config=$1
  shift
  printf %s "$config" | base64 -d | kubeadm "$@" --config /dev/stdin >/dev/null
}
run "$join_config" join phase control-plane-prepare kubeconfig &
jobs=$!
if [ $# -eq 0 ]; then
  run "$join_config" join phase control-plane-prepare certs &
  jobs="$jobs $!"
fi
for certificate; do
  run "$init_config" init phase certs "$certificate" &
  jobs="$jobs $!"
done
failed=0
for job in $jobs; do wait "$job" || failed=$?; done
[ $failed -eq 0 ]

# kubeadm does not sync, and after a power cut a voting member must find its keys.
set --
for file in "$pki" "$pki"/* "$pki"/etcd/* /etc/kubernetes/*.conf /etc/kubernetes; do
  [ ! -e "$file" ] || set -- "$@" "$file"
done
sync -- "$@"
