#!/bin/sh
# usage: DIR KUBEADM ARG...
# Runs kubeadm with DIR/upgrade.yaml, and the NAME=VALUE lines of DIR/environment.
set -eu
dir=$1
shift
while IFS= read -r setting; do export "${setting?}"; done <"$dir/environment"
"$@" --config "$dir/upgrade.yaml" >"$dir/kubeadm.log" 2>&1 </dev/null || { tail -n 15 "$dir/kubeadm.log" >&2 && exit 1; }
