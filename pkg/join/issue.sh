#!/bin/sh
# usage: CERTIFICATES_DIR WHAT..., with a JoinConfiguration and an InitConfiguration on stdin, a base64 line each
# Has kubeadm issue this node's credentials. Making keys is slow, so each WHAT gets a process. It is one
# certificate's name, or a phase of join's: "kubeconfig", or "certs", which alone suits an external CA.
set -eu
pki=$1
shift
# kubeadm takes a kubeconfig's relative paths from the working directory, and everything else from the file's own.
cd /etc/kubernetes
# The script of a run that was killed may still be at work.
exec 9<"$pki"
flock 9
read -r join_config
read -r init_config
run() { # CONFIG ARG...
  config=$1
  shift
  printf %s "$config" | base64 -d | kubeadm "$@" --config /dev/stdin >/dev/null
}
jobs=
for what; do
  case $what in
    kubeconfig | certs) run "$join_config" join phase control-plane-prepare "$what" & ;;
    *) run "$init_config" init phase certs "$what" & ;;
  esac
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
sync -d -- "$@"
