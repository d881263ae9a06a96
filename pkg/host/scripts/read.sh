#!/bin/sh
# usage: LIMIT DEPTH PATH...
# Prints a line per path that exists, and per entry down to DEPTH below it:
#   KIND MODE UID GID SIZE base64(PATH) base64(CONTENT)
# Content is left out of files larger than LIMIT bytes.
set -eu
limit=$1 deepest=$2
shift 2

show() { # PATH DEPTH
  [ -e "$1" ] || return 0
  if [ -f "$1" ]; then kind=regular; elif [ -d "$1" ]; then kind=directory; else kind=special; fi
  details=$(stat -L -c '%a %u %g %s' -- "$1")
  printf '%s %s ' "$kind" "$details"
  printf %s "$1" | base64 -w0
  printf ' '
  if [ "$kind" = regular ] && [ "${details##* }" -le "$limit" ]; then base64 -w0 <"$1"; fi
  echo
  if [ "$kind" = directory ] && [ "$2" -gt 0 ]; then
    for entry in "$1"/* "$1"/.[!.]*; do show "$entry" $(($2 - 1)); done
  fi
}

for path; do show "$path" "$deepest"; done
