#!/bin/sh
# usage: MARKER SIZE PATH
# Prints "+", puts SIZE bytes of stdin at PATH if all of them come, and prints the marker and a status.
printf +
(
  set -eu
  umask 077
  partial=$3.$1
  trap 'rm -f -- "$partial"' EXIT
  dd of="$partial" bs=1M count="$2" iflag=fullblock,count_bytes status=none
  [ "$(stat -c %s -- "$partial")" -eq "$2" ] || { echo "$3 was cut short" >&2; exit 75; }
  mv -fT -- "$partial" "$3"
)
printf '%s %d end' "$1" $?
