#!/bin/sh
# usage: [KIND FIRST SECOND]...
# Answers each question about the node with lines of "INDEX KEY WORD...". Text that could hold anything is in base64.
set -eu
export LC_ALL=C
say() { echo "$index $*"; }
text() { printf %s "$1" | base64 -w0; }

kind_of() { # PATH
  if [ -f "$1" ]; then say file; elif [ -d "$1" ]; then say directory; elif [ -S "$1" ]; then say socket
  elif [ -e "$1" ]; then say device; else say missing; fi
}

# Stops at a symbolic link below the mount, since a container follows it within its own file system.
content() { # MOUNT REST
  at=$1 rest=$2
  while [ -n "$rest" ]; do
    at=$at/${rest%%/*}
    case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
    if [ -L "$at" ]; then say link "$(text "${at#"$1"}")" "$(text "$(readlink "$at")")" && return; fi
  done
  if [ -f "$at" ]; then printf '%s file ' "$index" && base64 -w0 <"$at" && echo; else kind_of "$at"; fi
}

manifests() { # DIRECTORY
  for file in "$1"/*; do
    [ ! -f "$file" ] || say manifest "$(text "$file")" "$(head -c 1048576 "$file" | base64 -w0)"
  done
}

# Only a static pod's UID has no dashes, so a workload of the same name is left out. So is a cluster within a pod, by its network.
static_pids() { # NAME
  grep -lsxF "$(printf %.15s "$1")" /proc/[0-9]*/comm | while IFS=/ read -r _ _ pid _; do
    grep -qsE 'pod[0-9a-f]{32}' "/proc/$pid/cgroup" || continue
    if [ "$(readlink "/proc/$pid/ns/net")" = "$(readlink /proc/self/ns/net)" ]; then echo "$pid"; fi
  done
}

processes() { # NAME
  for pid in $(static_pids "$1"); do
    if words=$(base64 -w0 2>/dev/null <"/proc/$pid/cmdline") && [ -n "$words" ]; then say process "$words"; fi
  done
}

# Prints each time at which the path may have come to lead to other content. A move renews the time of the inode's
# last change, and not that of its content's, by which a directory that was moved differs from one that got a new entry.
change_times() ( # PATH
  at=$1
  while [ "$at" != "${at%/*}" ]; do
    if [ -L "$at" ] && [ -e "$at" ]; then
      target=$(readlink "$at")
      case $target in /*) change_times "$target" ;; *) change_times "${at%/*}/$target" ;; esac
    fi
    if [ -L "$at" ] || [ ! -d "$at" ] || [ "$(stat -c %y "$at")" != "$(stat -c %z "$at")" ]; then stat -c %Z "$at"; fi
    at=${at%/*}
  done
)

unchanged() { # NAME PATH
  boot=$(grep '^btime ' /proc/stat) changed=$(change_times "$2" 2>/dev/null | sort -n | tail -n 1)
  [ -n "$changed" ] || return 0
  for pid in $(static_pids "$1"); do
    ticks=$(cut -d ' ' -f 22 "/proc/$pid/stat" 2>/dev/null) || continue
    if [ "$changed" -lt $((${boot#btime } + ticks / 100)) ]; then say unchanged; fi
  done
}

machine() {
  say time "$(date +%s)"
  addresses=$(ip -o address show)
  echo "$addresses" | while read -r _ _ _ prefix _; do say address "${prefix%/*}"; done
  for family in 4 6; do
    if grep -qs 1 "/proc/sys/net/ipv$family/ip_nonlocal_bind"; then say nonlocal $family; fi
  done
  grep -hs ' 0A ' /proc/net/tcp /proc/net/tcp6 | while read -r _ socket _; do say listening "$socket"; done
}

reach() { # HOST PORT
  # shellcheck disable=SC2016 # bash expands them
  if timeout $((5 * ${CPJOIN_PACE:-1})) bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null; then say reached; else say unreached; fi
}

find_newest_snapshot() { # DATA_DIR: sets $newest
  newest=
  for snapshot in "$1"/member/snap/*.snap; do [ ! -f "$snapshot" ] || newest=$snapshot; done
}

# A snapshot has its members and the cluster's version in JSON, and ends with its raft configuration.
etcd_snapshot() { # DATA_DIR
  find_newest_snapshot "$1"
  [ -n "$newest" ] || return 0
  say name "$(text "${newest##*/}")"
  grep -aoE '"Path":"/0/version"[^}]*"Value":"[0-9.]+' "$newest" | while read -r node; do say version "${node##*\"}"; done
  # One of 3.5 also has past events, which name removed members under "key".
  grep -aoE '"Path":"/0/(members/[0-9a-f]+/raftAttributes|removed_members/[0-9a-f]+)"' "$newest" | tr -d '"' |
    while IFS=/ read -r _ _ kind id _; do
      if [ "$kind" = members ]; then say member "$id"; else say removed "$id"; fi
    done
  say raft "$(tail -c 256 "$newest" | base64 -w0)"
}

# A file that was moved, replaced or mounted over has the same name for etcd, so open files are compared by inode.
etcd_data() { # DATA_DIR WAL_DIR
  [ ! -s "$1/member/snap/db" ] || say db
  for wal in "$2"/*.wal; do [ ! -s "$wal" ] || say wal; done
  if [ -w "$1" ] && [ -w "$2" ]; then say writable; fi
  for pid in $(static_pids etcd); do
    # shellcheck disable=SC2010 # one process for thousands of descriptors
    ls -l "/proc/$pid/fd" 2>/dev/null | grep -E '/member/snap/db|\.wal' | while read -r line; do
      fd=${line%% -> *} name=${line#* -> }
      case $name in *.wal*) what=wal file=$2/${name##*/} ;; *) what=db file=$1/member/snap/db ;; esac
      open=$(stat -L -c %d:%i "/proc/$pid/fd/${fd##* }" 2>/dev/null) || continue
      if [ "$open" = "$(stat -L -c %d:%i "$file" 2>/dev/null)" ]; then say "same-$what"; else say "other-$what" "$(text "$name")"; fi
    done
  done
}

# Prints the v2 keys of the newest snapshot, and the bytes around each v2 request in the logs that etcd replays after it.
etcd_v2() { # DATA_DIR WAL_DIR
  find_newest_snapshot "$1"
  applied=0
  if [ -n "$newest" ]; then
    applied=${newest##*-} && applied=$((0x${applied%.snap}))
    grep -aoE '"Path":"/(1/[^_"]|2/(users|roles)/)[^"]*' "$newest" | head -n 3 | while read -r key; do say key "$(text "${key#*:\"}")"; done
  fi
  say applied "$applied"
  pattern=$(printf '\022.(PUT|POST|DELETE|QGET|SYNC)\032')
  printf '%s\n' "$2"/*.wal | sort -r | while read -r wal; do
    [ -f "$wal" ] || continue
    # Without -z, the 64 MB of zeros that end a log would be one line.
    grep -zaboE "$pattern" "$wal" | tr '\0' '\n' | cut -d : -f 1 | tail -n 200 | while read -r offset; do
      from=$((offset > 48 ? offset - 48 : 0))
      say request $((offset - from)) "$(tail -c "+$((from + 1))" "$wal" | head -c 160 | base64 -w0)"
    done
    first=${wal##*-}
    [ $((0x${first%.wal})) -gt "$applied" ] || break
  done
}

index=0
while [ $# -gt 0 ]; do
  case $1 in
    kind) kind_of "$2" ;;
    content) content "$2" "$3" ;;
    manifests) manifests "$2" ;;
    processes) processes "$2" ;;
    unchanged) unchanged "$2" "$3" ;;
    machine) machine ;;
    reach) reach "$2" "$3" ;;
    etcd-data) etcd_data "$2" "$3" ;;
    etcd-snapshot) etcd_snapshot "$2" ;;
    etcd-v2) etcd_v2 "$2" "$3" ;;
    *) exit 2 ;;
  esac
  index=$((index + 1))
  shift 3
done
