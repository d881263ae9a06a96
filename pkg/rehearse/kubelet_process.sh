#!/bin/sh
# usage: SETTING=VALUE...
# Prints those of a unit's settings under which systemd could not set up a process, a line each.
# It fails if systemd cannot be asked.
set -u
export LC_ALL=C
try() {
  systemd-run --collect --service-type=oneshot --description="cpjoin: try a setting of the kubelet's unit" "$@" /bin/true 2>&1 </dev/null
}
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
    case $(try --property="$setting" || echo untried) in
    *'Job '*' failed'*) false ;;
    # A setting that systemd cannot parse starts no job here, and is ignored in a unit. But systemd must have answered.
    *untried) try >&2 || exit 1 ;;
    esac
    ;;
  esac || printf '%s\n' "$setting"
done
