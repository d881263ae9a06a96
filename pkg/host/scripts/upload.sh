#!/bin/sh
# usage: SIZE PATH
# Puts SIZE bytes of stdin at PATH if all of them come.
set -eu
umask 077
partial=$2.part.$$
trap 'rm -f -- "$partial"' EXIT
dd of="$partial" bs=1M count="$1" iflag=fullblock,count_bytes status=none
[ "$(stat -c %s -- "$partial")" -eq "$1" ] || { echo "$2 was cut short" >&2; exit 75; }
mv -fT -- "$partial" "$2"
