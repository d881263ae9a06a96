#!/bin/sh
# usage: NODE COMPONENT. processes.sh is put before this text.
# Returns once the component has not run for longer than the kubelet can take to notice a deleted manifest.
# shellcheck disable=SC2034 # pids reads it
node=$1
quiet=0
for _ in $(seq 90); do
  if [ -n "$(pids "$2")" ]; then quiet=0; else quiet=$((quiet + 1)); fi
  [ $quiet -lt 25 ] || exit 0
  sleep 1
done
echo "$2 still runs" >&2
exit 1
