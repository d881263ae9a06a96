#!/bin/sh
# Functions that find and end a static pod's processes. The script that follows supplies $node and values().
# shellcheck disable=SC2154
now() { read -r seconds _ </proc/uptime && echo "${seconds%.*}${seconds#*.}"; } # in hundredths

# Looks only inside the static pod, since a workload may have the same name.
pids() { # COMPONENT
  for pod in /var/log/pods/kube-system_"$1-$node"_*; do
    grep -ls "pod${pod##*_}" /proc/[0-9]*/cgroup || true
  done | while IFS=/ read -r _ _ pid _; do
    if read -r name 2>/dev/null <"/proc/$pid/comm" && [ "$name" = "$(printf %.15s "$1")" ]; then echo "$pid"; fi
  done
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
  while alive "$1"; do sleep 0.05; done
}

# A connection that is accepted just as the API server stops is lost, but one that is refused is tried
# elsewhere by a load balancer. The rule expires by itself, should this job die.
refuse_connections() {
  nft -f - >/dev/null 2>&1 <<RULES || return 0
table inet cpjoin {
  set ports { type inet_service; flags timeout; elements = { $(values api-port) timeout 20s }; }
  chain input {
    type filter hook input priority -10;
    $(values api-match) tcp dport @ports tcp flags & (syn | ack) == syn reject with tcp reset
  }
}
RULES
  sleep 0.4
}

accept_connections() { nft delete table inet cpjoin >/dev/null 2>&1 || true; }
