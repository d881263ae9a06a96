#!/bin/sh
# usage: BOOT_ID, with a "KEY VALUE" a line on stdin. api_server.sh, lease.sh and stop.sh are put before this text.
# Reboots the machine, unless that boot is over. A control plane is first stopped in order, which systemd would not do:
# it ends all containers at once, and may take the network down before them.
# shellcheck disable=SC2034,SC2154 # variables are shared with those scripts
set -eu
dir=/run/cpjoin-reboot
[ "$(cat /proc/sys/kernel/random/boot_id)" = "$1" ] || exit 0

if [ $# -eq 1 ]; then
  input=$(cat)
  if systemctl is-active --quiet cpjoin-reboot.service || [ "$(systemctl is-system-running)" = stopping ]; then exit 0; fi
  (umask 077 && mkdir -p $dir)
  printf '%s\n' "$input" >$dir/input
  printf %s "$SELF" >$dir/reboot.sh
  exec systemd-run --quiet --collect --unit cpjoin-reboot --description "cpjoin: reboot" --setenv "PATH=$PATH" \
    /bin/sh $dir/reboot.sh "$1" detached
fi

take_input "$(cat $dir/input)"
node=$(values node)
rm -rf $dir
# For the answer to reach the workstation.
sleep 1
if [ -n "$(values stop)" ]; then
  systemctl stop kubelet || true
  # Those that hold a virtual address give it up as they end.
  stop_readers || true
  stop_components || true
fi
systemctl reboot || { systemctl start kubelet && exit 1; }
