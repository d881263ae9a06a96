#!/bin/sh
# Functions that stop an API server without losing a request. processes.sh and $steering, the text of steering.sh, are
# put before this text. Keys of the input:
#   api-url, api-port   where it serves
#   api-delay           its --shutdown-delay-duration, in seconds
#   etcd-port           where it reaches etcd, and etcd-closes how many of those connections it has closed once drained
#   api-patience        the seconds that requests get where that cannot be seen
#   api-flush           the seconds that it gets after its last request
#   forwards            set if new connections go to a peer; steer-limit is for how long at most
#   steer LINE          steering.sh's input
# shellcheck disable=SC2034,SC2154 # variables are shared with the scripts around it

# Keeps the rules apart, since every look at the input reads all of it.
take_input() { # TEXT
  input=$(printf '%s\n' "$1" | grep -v '^steer ')
  steering_input=$(printf '%s\n' "$1" | sed -n 's/^steer //p')
  steered='' noted=''
}

steer() { printf '%s\n' "$steering_input" | SELF=$steering sh -c "$steering" api-port "$@"; } # VERB ARG...
forwards() { [ -n "$(values forwards)" ]; }

# Steers new connections away until those processes have ended and another API server is ready.
steer_away() { # PIDS
  [ -z "$steered" ] || return 0
  # shellcheck disable=SC2086 # one word per process
  steer start "$(values steer-limit)" $1 && steered=$(now)
}

as_admin() { # ARG...
  "$(values kubectl)" --kubeconfig /etc/kubernetes/admin.conf --server "$(values api-url)" --insecure-skip-tls-verify \
    --request-timeout $((3 * ${CPJOIN_PACE:-1}))s "$@"
}

etcd_connections() { # PIDS: prints "LOCAL PEER" lines
  [ -n "$(values etcd-port)" ] || return 0
  for pid in $1; do ss -Htnp state established "dport = :$(values etcd-port)" | grep -F "pid=$pid,"; done |
    while read -r _ _ own peer _; do echo "$own $peer"; done
}

# A stopping server cannot be asked whether its requests have ended: it closes its port first, and then waits a minute
# for its watches. But it hangs up its health checks' connections to etcd at that very moment, so those to one member
# are noted here, and has_drained counts them.
note_etcd_connections() { # PIDS
  noted=$(etcd_connections "$1")
  noted=$(printf '%s\n' "$noted" | grep -F " ${noted##* }") || true
}

has_drained() { # PIDS
  [ -n "$noted" ] && [ "$(printf '%s\n' "$noted" | grep -cvxF "$(etcd_connections "$1")")" -ge "$(values etcd-closes)" ]
}

# Comes just before SIGTERM. A server with a shutdown delay warns balancers itself, and must serve meanwhile.
prepare_to_stop() { # PIDS
  note_etcd_connections "$1"
  if forwards || [ "$(values api-delay)" -eq 0 ]; then steer_away "$1" || true; fi
  [ -n "$1" ] && [ -n "$steered" ] || return 0
  # A connection that it has accepted is lost unless its request comes before the signal.
  if forwards; then pause=100; else pause=40; fi
  while [ "$(now)" -lt $((steered + pause)) ]; do sleep 0.05; done
}

# Lets the requests in flight end, for as long as the kubelet would, and then cuts the watches.
finish_stopping() { # PIDS
  [ -n "$1" ] || return 0
  steer_away "$1" || true
  if [ -n "$noted" ]; then patience=30; else patience=$(values api-patience); fi
  drain_end=$(($(now) + patience * 100))
  while alive "$1" && [ "$(now)" -lt $drain_end ] && ! has_drained "$1"; do sleep 0.1; done
  ! alive "$1" || sleep "$(values api-flush)"
  reap "$1" 0
}
