#!/bin/sh
# usage: MARK
# Prints "working" if a process of that try runs or waits for a disk, or has done anything within a second.
# It goes by session, which holds the children that have cleared their environment.
sessions=$(grep -lszxF "CPJOIN_TRY=$1" /proc/[0-9]*/environ | while IFS=/ read -r _ _ pid _; do
  read -r line 2>/dev/null <"/proc/$pid/stat" && echo "${line##*) }"
done | cut -d ' ' -f 4 | sort -u | tr '\n' ' ')

sample() {
  for process in /proc/[0-9]*; do
    read -r line 2>/dev/null <"$process/stat" || continue
    # shellcheck disable=SC2086 # the fields after the name
    set -- ${line##*) }
    case " $sessions" in *" $4 "*) echo "$1 $process ${12} ${13} ${14} ${15}" && cat "$process/io" 2>/dev/null ;; esac
  done
}

before=$(sample)
sleep 1
if [ "$(sample)" != "$before" ] || printf '%s\n' "$before" | grep -q '^[RD] '; then echo working; fi
