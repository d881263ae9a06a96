#!/bin/sh
# usage: MARKER SIZE NAME ARG...
# Prints "+", runs the script in the first SIZE bytes of stdin if all of it came, and prints the marker.
marker=$1 size=$2
shift 2
printf +
text=$(dd bs="$size" count=1 iflag=fullblock 2>/dev/null; echo .)
[ "${#text}" -gt "$size" ] || exit 1
SELF=${text%.} sh -c "${text%.}" "$@"
printf '\n%s %d end' "$marker" $?
