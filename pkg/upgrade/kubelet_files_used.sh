#!/bin/sh
# usage: KUBEADM_CONFIG
# Prints nothing if the running kubelet reads that file. Otherwise it prints the path that it does read on one line,
# which is empty if there is none, and then that file.
set -eu
pid=$(systemctl show --property MainPID kubelet.service)
pid=${pid#*=}
# A script may have started the kubelet.
for process in "$pid" $(cat "/proc/$pid/task/$pid/children" 2>/dev/null); do
  [ "$(cat "/proc/$process/comm" 2>/dev/null)" = kubelet ] || continue
  used=$(tr '\0' '\n' <"/proc/$process/cmdline" | sed -n -e '/^--config$/{n;p;}' -e 's/^--config=//p' | tail -n 1)
  case $used in /* | '') ;; *) used=$(readlink "/proc/$process/cwd")/$used ;; esac
  if [ -z "$used" ] || [ "$(readlink -f "$used")" != "$(readlink -f "$1")" ]; then
    echo "$used"
    [ ! -f "$used" ] || cat "$used"
  fi
  exit 0
done
