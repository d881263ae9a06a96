#!/bin/sh
# usage: SETTING=VALUE...
# Prints those of a unit's settings under which systemd could not set up a process, a line each.
set -u
export LC_ALL=C
for setting; do
  case $setting in
  Standard*)
    # Opening the file could create or empty it, so it is only looked at.
    file=${setting#*:}
    if [ "${setting%%=*}" = StandardInput ]; then
      [ -r "$file" ]
    elif [ -e "$file" ]; then
      [ -w "$file" ] && [ ! -d "$file" ]
    else
      [ -w "${file%/*}/" ]
    fi
    ;;
  *)
    # A setting that systemd cannot parse starts no job here, and is ignored in a unit.
    ! systemd-run --collect --service-type=oneshot --description="cpjoin: try a setting of the kubelet's unit" --property="$setting" \
      /bin/true 2>&1 </dev/null | grep -q '^Job .* failed'
    ;;
  esac || printf '%s\n' "$setting"
done
