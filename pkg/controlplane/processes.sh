#!/bin/sh
# Functions that find and end a static pod's processes. The script that follows sets $input, a "KEY VALUE" a line:
#   node NAME
#   uid-POD UID    the runtime had this pod running beforehand. POD is NAME_NAMESPACE, as the kubelet writes it.
# shellcheck disable=SC2154
values() { printf '%s\n' "$input" | while IFS= read -r line; do [ "${line%% *}" != "$1" ] || printf '%s\n' "${line#* }"; done; }
now() { read -r seconds _ </proc/uptime && echo "${seconds%.*}${seconds#*.}"; } # in hundredths

# Sleeps between two looks. On a slow node, each takes much of the processor from what is being waited for.
nap() { # SECONDS, on a server
  if [ "${CPJOIN_PACE:-1}" -gt 2 ]; then sleep $((CPJOIN_PACE / 3)); else sleep "$1"; fi
}

# The kubelet links each container that it starts here. Unlike podLogsDir, no setting moves this directory.
links=/var/log/containers

containers() { # POD: the IDs of those that the kubelet has started, running or not
  for link in "$links/$1"_*.log; do
    id=${link##*-}
    [ ! -L "$link" ] || echo "${id%.log}"
  done
}

# Goes by cgroup, since a workload may have the same name. CRI-O's monitor has the container's ID in its cgroup too.
processes() { # with parts of cgroups' names on stdin
  # shellcheck disable=SC2062 # the patterns come on stdin, and the glob names the files
  { echo no-such-cgroup && cat; } | grep -sF --file=- /proc/[0-9]*/cgroup | grep -v conmon | cut -d / -f 3 | sort -u
}

# The UID finds containers whose links have been cleaned away.
pod_pids() { # POD: prints "PID NAME" lines, without the sandbox
  { containers "$1" && values "uid-$1"; } | processes | while read -r pid; do
    read -r name 2>/dev/null <"/proc/$pid/comm" || continue
    # A container may run pause too, but the sandbox has no link.
    if [ "$name" != pause ] || { echo no-such-cgroup && containers "$1"; } | grep -qsF --file=- "/proc/$pid/cgroup"; then echo "$pid $name"; fi
  done
}

pids() { # COMPONENT
  pod_pids "$1-${node}_kube-system" | sed -n "s/ $(printf %.15s "$1")\$//p"
}

running_containers() { # POD: counts those that the kubelet has linked
  for id in $(containers "$1"); do echo "$id" | processes | head -n 1; done | wc -l
}

signal() { # SIGNAL PIDS
  # shellcheck disable=SC2086 # one word per process
  [ -z "$2" ] || kill "-$1" $2 2>/dev/null || true
}

alive() { for pid in $1; do [ ! -e "/proc/$pid/exe" ] || return 0; done; return 1; }

reap() { # PIDS SECONDS
  end=$(($(now) + $2 * 100))
  while alive "$1" && [ "$(now)" -lt $end ]; do sleep 0.05; done
  if alive "$1"; then signal KILL "$1"; fi
  end=$(($(now) + 6000 * ${CPJOIN_PACE:-1}))
  while alive "$1"; do
    [ "$(now)" -lt $end ] || { echo "a process outlives SIGKILL; see whether the node's disk has failed" >&2 && return 1; }
    sleep 0.05
  done
}

end_pod() { # POD
  old=$(pod_pids "$1" | cut -d ' ' -f 1)
  signal TERM "$old"
  reap "$old" 30
}
