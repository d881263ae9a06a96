#!/bin/sh
# usage: HOMES WORK_DIR VERSION..., where HOMES has spaces between directories, and WORK_DIR is in the first
# Deletes from each home what a run staged, and what runs that died have staged long ago. A window that is still open
# needs its files, and an installation that was cut short its note of apt's holds. The versions go from prepared/.
set -eu
homes=$1 first=${1%% *} work=${2##*/} needed=
shift 2
[ "${work:?}" != upgrade ] || [ ! -e "$first/guards/upgrade/state" ] || needed=yes
for home in $homes; do
  for holds in "$home/$work"/*/holds; do [ ! -e "$holds" ] || needed=yes; done
done
if [ "$work" = upgrade ] && [ -d "$first" ] &&
  [ -z "$(systemctl list-units --no-legend --state=active 'cpjoin-job-kubeadm-upgrade-*')" ]; then
  rm -rf --one-file-system -- "$first/jobs/kubeadm-upgrade"
  rmdir -- "$first/jobs" 2>/dev/null || true
fi
for home in $homes; do
  [ -d "$home" ] || continue
  [ -n "$needed" ] || rm -rf --one-file-system -- "${home:?}/$work"
  for version; do rm -rf --one-file-system -- "$home/prepared/${version:?}"; done
  if [ $# -gt 0 ] && [ "$(ls -A -- "$home/prepared" 2>/dev/null)" = format ]; then rm -r -- "$home/prepared"; fi
  find "$home" -maxdepth 1 -name 'plan-*' -mtime +0 -exec rm -rf --one-file-system -- {} +
  rmdir -- "$home" 2>/dev/null || true
done
