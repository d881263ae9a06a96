#!/bin/sh
# usage: NODE COMPONENT. processes.sh is put before this text.
# Returns once the component has not run for longer than the kubelet can take to notice a deleted manifest.
# shellcheck disable=SC2034 # processes.sh reads them
node=$1 input=
quiet=0 seen=
for _ in $(seq 90); do
  # The kubelet deletes the links of a pod that it has given up, perhaps before its processes have ended.
  seen="$seen $(pids "$2")"
  if alive "$seen"; then quiet=0; else quiet=$((quiet + 1)); fi
  [ $quiet -lt 25 ] || exit 0
  sleep 1
done
echo "$2 still runs" >&2
exit 1
