#!/bin/sh
# usage: HOME WORK_DIR
# Deletes what a run staged, and what runs that died have staged long ago. A window that is still open needs its
# files, and an installation that was cut short its note of apt's holds.
set -eu
needed=
[ "$2" != "$1/upgrade" ] || [ ! -e "$1/guards/upgrade/state" ] || needed=yes
for holds in "$2"/*/holds; do [ ! -e "$holds" ] || needed=yes; done
[ -n "$needed" ] || rm -rf --one-file-system -- "$2"
[ -d "$1" ] || exit 0
if [ "$2" = "$1/upgrade" ] && [ -z "$(systemctl list-units --no-legend --state=active 'cpjoin-job-kubeadm-upgrade-*')" ]; then
  rm -rf --one-file-system -- "$1/jobs/kubeadm-upgrade"
  rmdir -- "$1/jobs" 2>/dev/null || true
fi
find "$1" -maxdepth 1 -name 'plan-*' -mtime +0 -exec rm -rf --one-file-system -- {} +
rmdir -- "$1" 2>/dev/null || true
