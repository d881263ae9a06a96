#!/bin/sh
# usage: POD, as NAME_NAMESPACE. processes.sh is put before this text.
# Prints the pod's processor time in hundredths of a second, and the bytes that it has moved to and from disks.
# shellcheck disable=SC2034 # processes.sh reads it
input=
pod_pids "$1" | {
  ticks=0 bytes=0
  while read -r pid _; do
    read -r line 2>/dev/null <"/proc/$pid/stat" || continue
    # shellcheck disable=SC2086 # the fields after the name
    set -- ${line##*) }
    ticks=$((ticks + ${12} + ${13}))
    # shellcheck disable=SC2013 # one number a line
    for count in $(sed -n 's/^\(read\|write\)_bytes: //p' "/proc/$pid/io" 2>/dev/null); do bytes=$((bytes + count)); done
  done
  echo "$ticks $bytes"
}
