#!/bin/sh
# usage: DIR KUBEADM ARG...
# Runs kubeadm with DIR/upgrade.yaml, and the NAME=VALUE lines of DIR/environment.
#
# The kubelet's config.yaml is a window's to replace, as the plan showed it. So kubeadm gets a copy, in a private mount.
set -eu
dir=$1
shift
# kubeadm takes a kubeconfig's relative paths from the working directory, and everything else from the file's own.
cd /etc/kubernetes
while IFS= read -r setting; do export "${setting?}"; done <"$dir/environment"
cp /var/lib/kubelet/config.yaml "$dir/kubelet.yaml"
# Under SELinux, mount would move from this job's domain to its own, which may not mount over the kubelet's files.
# shellcheck disable=SC2016 # for the inner shell
private='domain=$(id -Z 2>/dev/null)
  ${domain:+runcon "$domain"} mount --bind "$0" /var/lib/kubelet/config.yaml && exec "$@"'
unshare -m sh -c "$private" "$dir/kubelet.yaml" \
  "$@" --config "$dir/upgrade.yaml" >"$dir/kubeadm.log" 2>&1 </dev/null || { tail -n 15 "$dir/kubeadm.log" >&2 && exit 1; }
