#!/bin/sh
# usage: HOME WORK_DIR VERSION...
# Deletes what a run staged, and what runs that died have staged long ago. A window that is still open needs its
# files, and an installation that was cut short its note of apt's holds. The versions go from HOME/prepared.
set -eu
needed=
[ "$2" != "$1/upgrade" ] || [ ! -e "$1/guards/upgrade/state" ] || needed=yes
for holds in "$2"/*/holds; do [ ! -e "$holds" ] || needed=yes; done
[ -n "$needed" ] || rm -rf --one-file-system -- "$2"
[ -d "$1" ] || exit 0
home=$1 work=$2
shift 2
for version; do rm -rf --one-file-system -- "$home/prepared/${version:?}"; done
if [ $# -gt 0 ] && [ "$(ls -A -- "$home/prepared" 2>/dev/null)" = format ]; then rm -r -- "$home/prepared"; fi
if [ "$work" = "$home/upgrade" ] && [ -z "$(systemctl list-units --no-legend --state=active 'cpjoin-job-kubeadm-upgrade-*')" ]; then
  rm -rf --one-file-system -- "$home/jobs/kubeadm-upgrade"
  rmdir -- "$home/jobs" 2>/dev/null || true
fi
find "$home" -maxdepth 1 -name 'plan-*' -mtime +0 -exec rm -rf --one-file-system -- {} +
rmdir -- "$home" 2>/dev/null || true
