#!/bin/sh
# usage: component|etcd CONTAINER_ID
#        kubelet PROGRAM
# Reads lines of "word TEXT", with the escapes of printf's %b, until "end":
# variables, "--", and options. Runs the program with them and prints its
# output. Exits with 3 if the program failed or, for etcd, was never healthy.
#
# The program gets a network of its own with only a loopback interface, so it can take no port and reach nobody.
set -eu
[ -n "${PRIVATE:-}" ] || PRIVATE=yes exec unshare -n sh -c "$SELF" "$0" "$@"
mode=$1 target=$2 limit=$((40 * ${CPJOIN_PACE:-1}))

program=/proc/self/fd/3
if [ "$mode" != kubelet ]; then
  # CRI-O's monitor has the container's ID in its cgroup too.
  pid=$(grep -sF "$target" /proc/[0-9]*/cgroup | grep -v conmon | head -n 1 | cut -d / -f 3)
  [ -n "$pid" ] || { echo "container $target has no process" >&2 && exit 1; }
  program=$(readlink "/proc/$pid/exe")
fi

set --
command=
while IFS= read -r line && [ "$line" != end ]; do
  word=${line#word }
  case $word in *\\*) word=$(printf '%b.' "$word") && word=${word%.} ;; esac
  if [ -n "$command" ]; then
    set -- "$@" "$word"
  elif [ "$word" = -- ]; then
    command=yes
  else
    export "${word?}"
  fi
done
[ "$line" = end ]
unset SELF

case $mode in
kubelet)
  # As nobody it could not reach the container runtime even if it started. Its directory may be closed to nobody.
  timeout -s KILL $limit chroot --userspec=65534:65534 --groups=65534 / "$program" "$@" 3<"$target" 2>&1 </dev/null || status=$?
  ;;
component)
  timeout -s KILL $limit nsenter -t "$pid" -m -p -S 65534 -G 65534 -- "$program" "$@" 2>&1 </dev/null || status=$?
  ;;
etcd)
  ip link set lo up
  timeout -k 1 $limit nsenter -t "$pid" -m -p -- "$program" "$@" 2>&1 </dev/null &
  etcd=$! status=1
  while kill -0 "$etcd" 2>/dev/null; do
    if timeout $((limit / 20)) bash -c 'exec 3<>/dev/tcp/127.0.0.1/2381 && printf "GET /health HTTP/1.0\r\n\r\n" >&3 && cat <&3' 2>/dev/null | grep -q '"health":"true"'; then
      status=0
      kill "$etcd"
      break
    fi
    sleep 0.1
  done
  wait "$etcd" 2>/dev/null || true
  ;;
esac
case ${status:-0} in
0) ;;
125 | 126 | 127 | 137) echo "$target could not be run, or did not end (status $status)" >&2 && exit 1 ;;
*) exit 3 ;;
esac
