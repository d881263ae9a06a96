#!/bin/sh
# usage: POD COUNT, with processes.sh's input on stdin. processes.sh is put before this text.
# Ends the pod's containers, and waits until the kubelet has started COUNT of them again.
set -eu
# shellcheck disable=SC2034 # processes.sh reads it
input=$(cat)
[ "$2" -eq 0 ] || [ -n "$(pod_pids "$1")" ] || { echo "the processes of $1 cannot be found" >&2; exit 1; }
end_pod "$1"
end=$(($(now) + 9000 * ${CPJOIN_PACE:-1}))
while [ "$(running_containers "$1")" -lt "$2" ]; do
  [ "$(now)" -lt $end ] || { echo "the kubelet has not started $1 again" >&2; exit 1; }
  nap 0.2
done
