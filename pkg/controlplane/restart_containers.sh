#!/bin/sh
# usage: POD_NAMESPACE, as the kubelet begins the names of container logs. processes.sh is put before this text.
# Ends the pod's containers, and waits until the kubelet has started as many again.
set -eu
running() { # prints "CONTAINER_ID PID" lines
  for log in /var/log/containers/"$1"_*.log; do
    id=${log##*-} id=${id%.log}
    grep -lsF -- "$id" /proc/[0-9]*/cgroup | while IFS=/ read -r _ _ pid _; do echo "$id $pid"; done
  done
}
count() { running "$1" | cut -d ' ' -f 1 | sort -u | wc -l; }

wanted=$(count "$1") old=$(running "$1" | cut -d ' ' -f 2)
signal TERM "$old"
reap "$old" 30
end=$(($(now) + 9000))
while [ "$(count "$1")" -lt "$wanted" ]; do
  [ "$(now)" -lt $end ] || { echo "the kubelet has not started $1 again" >&2; exit 1; }
  sleep 0.2
done
