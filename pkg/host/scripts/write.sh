#!/bin/sh
# Reads "KIND MODE UID GID SIZE", a path and SIZE bytes, until "end", and writes each file atomically.
# A file that exists keeps its mode, owner and SELinux label. If WHILE names a file, nothing is replaced once that has gone.
set -eu
temporary=
trap 'rm -f -- "$temporary"' EXIT
umask 022

while read -r kind mode uid gid size && [ "$kind" != end ] && IFS= read -r path; do
  path=$(realpath -m -- "$path")
  if [ "$kind" = directory ]; then
    [ -d "$path" ] || { mkdir -p -- "$path" && chown "$uid:$gid" -- "$path" && chmod "$mode" -- "$path"; }
    continue
  fi
  [ -d "${path%/*}" ] || mkdir -p -- "${path%/*}"
  # The kubelet passes over names that begin with a dot, so it never runs half a manifest.
  temporary=${path%/*}/.cpjoin-new.$$
  # What a power cut left may hold a key.
  for other in "${path%/*}"/.cpjoin-new.[0-9]*; do
    case ${other##*.} in *[!0-9]*) ;; *) [ -d "/proc/${other##*.}" ] || rm -f -- "$other" ;; esac
  done
  (umask 077 && : >"$temporary")
  [ "$size" -eq 0 ] || dd of="$temporary" bs="$size" count=1 iflag=fullblock status=none
  [ "$(stat -c %s -- "$temporary")" -eq "$size" ] || { echo "$path was cut short" >&2; exit 1; }
  if [ -e "$path" ]; then
    chown --reference="$path" -- "$temporary"
    chmod --reference="$path" -- "$temporary"
    chcon --reference="$path" -- "$temporary" 2>/dev/null || true
  else
    chown "$uid:$gid" -- "$temporary"
    chmod "$mode" -- "$temporary"
  fi
  # Without -d, uutils' sync flushes the whole machine.
  sync -d -- "$temporary"
  [ -e "${WHILE:-/}" ] || { echo "$path was held up on its way, and is no longer wanted" >&2; exit 1; }
  mv -fT -- "$temporary" "$path"
  sync -d -- "${path%/*}/"
done
[ "$kind" = end ]
