#!/bin/sh
# usage: [DIRECTORY...]
# Prints the cgroup version, and then "FREE_KIB FILE_SYSTEM MOUNT_POINT" for each DIRECTORY, which need not exist yet.
set -eu
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then echo v2; else echo v1; fi
for dir; do
  while [ ! -e "$dir" ]; do dir=$(dirname -- "$dir"); done
  df -Pk -- "$dir" | {
    read -r _
    read -r source _ _ free _ mount
    # Subvolumes of one disk share its space, while all tmpfs mounts only share a name.
    case $source in /*) ;; *) source=$(stat -Lc %d -- "$dir") ;; esac
    echo "$free $source $mount"
  }
done
