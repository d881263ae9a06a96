#!/bin/sh
# usage: CONTAINER_ID...
# Ends the processes of trial containers, and waits until they are gone.
for container; do
  # CRI-O's monitor has the container's ID in its cgroup too.
  grep -sF "$container" /proc/[0-9]*/cgroup | grep -v conmon | cut -d / -f 3
done | sort -u | while read -r pid; do
  kill -KILL "$pid" 2>/dev/null
  for _ in $(seq 100); do
    [ -d "/proc/$pid" ] || break
    sleep 0.02
  done
done
