#!/bin/bash
# usage: HOST PORT BYTES DIRECTORY...
# Is relay.sh, but takes in up to BYTES as fast as the server sends them, however slowly stdout is read.
# They wait in a file that has no name, in the first DIRECTORY with room, and so go with the last of these processes.
host=$1 port=$2 bytes=$3
shift 3

has_room() { # DIRECTORY
  local kind block total free percent line
  read -r kind block total free < <(stat -f -c '%T %S %b %a' -- "$1" 2>/dev/null) || return 1
  ((total *= block, free *= block))
  if [ "$kind" = tmpfs ]; then
    read -r _ line _ < <(grep ^MemAvailable: /proc/meminfo)
    ((free > bytes && line * 1024 > 4 * bytes + (256 << 20)))
    return
  fi
  # etcd may need this disk for its next few logs.
  ((free - bytes > 256 << 20)) || return 1
  # Below these a kubelet evicts pods, by default.
  for percent in 15 10; do
    ((line = total * percent / 100, free < line || free - bytes >= line)) || return 1
  done
}

spool=
for directory; do has_room "$directory" && spool=$(mktemp "$directory/.cpjoin-spool.XXXXXX" 2>/dev/null) && break; done
[ -n "$spool" ] || { echo "no room to spool" >&2; exit 1; }
# shellcheck disable=SC2094 # one writes, the other follows
exec 4>"$spool" 5<"$spool"
rm -f -- "$spool"

exec 3<>"/dev/tcp/$host/$port" || exit 1
printf +
# Each job gets a process group, so that its children end with it.
set -m
cat <&0 >&3 4>&- 5<&- &
sender=$!
(trap '' XFSZ && ulimit -f $((bytes / 1024 + 1)) && exec cat <&3 >&4) &
receiver=$!
(
  while cat <&5 && [ -d "/proc/$receiver" ]; do sleep 0.005; done
  cat <&5
) &
follower=$!
set +m
while [ -d "/proc/$sender" ] && [ -d "/proc/$follower" ]; do wait -n; done
kill -- "-$sender" "-$receiver" "-$follower" 2>/dev/null
exit 0
