#!/bin/bash
# usage: open HOST PORT BYTES DIRECTORY... | resume HOST PORT HOLDER RECEIVER OFFSET | free HOST PORT HOLDER RECEIVER
# open is relay.sh, but takes in up to BYTES as fast as the server sends them, however slowly stdout is read. They wait
# in a file that has no name, in the first DIRECTORY with room. It first prints the IDs of two processes that outlive
# a cut stream: one holds the file, and one fills it. resume prints the file from OFFSET on.
verb=$1 host=$2 port=$3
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

is_ours() { grep -qzxF "CPJOIN_TRY=$CPJOIN_TRY" "/proc/$1/environ" 2>/dev/null; } # PID

# Prints descriptor 5 until the receiver or the stream has ended. Each job gets a process group, so that its children
# end with it.
follow() { # DESCRIPTOR, to which stdin goes
  cat <&0 >&"$1" 4>&- 5<&- &
  sender=$!
  (
    flock -s 5
    while cat <&5 && is_ours "$receiver"; do sleep 0.005; done
    cat <&5
  ) &
  follower=$!
  set +m
  while [ -d "/proc/$sender" ] && [ -d "/proc/$follower" ]; do wait -n; done
  kill -- "-$sender" "-$follower" 2>/dev/null
}

case $verb in
  open)
    bytes=$1 spool=
    shift
    for directory; do has_room "$directory" && spool=$(mktemp "$directory/.cpjoin-spool.XXXXXX" 2>/dev/null) && break; done
    [ -n "$spool" ] || { echo "no room to spool" >&2; exit 1; }
    # shellcheck disable=SC2094 # one writes, the other follows
    exec 4>"$spool" 5<"$spool"
    rm -f -- "$spool"
    exec 3<>"/dev/tcp/$host/$port" || exit 1
    set -m
    (trap '' XFSZ && ulimit -f $((bytes / 1024 + 1)) && exec cat <&3 >&4) </dev/null >/dev/null 2>&1 5<&- &
    receiver=$!
    # The holder ends once nobody has read for five minutes.
    (
      until flock 4 && flock -u 4 && sleep 300 && flock -n 4; do sleep 1; done
      ! is_ours "$receiver" || kill "$receiver"
    ) </dev/null >/dev/null 2>&1 3>&- 5<&- &
    printf '+%9d %9d ' $! "$receiver"
    disown -a
    follow 3
    ;;
  resume)
    receiver=$2
    if ! { is_ours "$1" && exec 5<"/proc/$1/fd/4" && { is_ours "$receiver" || (($(stat -Lc %s /dev/fd/5) > $3)); }; }; then
      echo "the spool has no more" >&2 && exit 1
    fi
    dd iflag=skip_bytes skip="$3" count=0 status=none <&5
    printf +
    set -m
    follow 2
    ;;
  free) for pid; do ! is_ours "$pid" || kill -- "-$pid"; done ;;
esac
exit 0
