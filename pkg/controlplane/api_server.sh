#!/bin/sh
# Functions that stop an API server without losing a request. processes.sh and $steering, the text of steering.sh, are
# put before this text. Keys of the input:
#   api-url, api-port   where it serves
#   api-delay           its --shutdown-delay-duration, in seconds
#   api-drained         what it logs once no request is in flight; api-verbose is set if it logs that unasked
#   api-patience        the seconds that requests get where that cannot be seen
#   forwards            set if new connections go to a peer; steer-limit is for how long at most
#   steer LINE          steering.sh's input
# shellcheck disable=SC2034,SC2154 # variables are shared with the scripts around it

# Keeps the rules apart, since every look at the input reads all of it.
take_input() { # TEXT
  input=$(printf '%s\n' "$1" | grep -v '^steer ')
  steering_input=$(printf '%s\n' "$1" | sed -n 's/^steer //p')
  steered=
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
    --request-timeout 3s "$@"
}

# Sets $api_log and $api_log_size if the server will say when its requests have ended. It cannot be asked, since it
# closes its port first, and it does not exit then either, but waits a minute for its watches.
follow_api_log() { # PIDS
  api_log=
  [ -n "$(values api-verbose)" ] || printf 1 | as_admin replace --raw /debug/flags/v -f - >/dev/null 2>&1 || return 0
  for link in "$links/kube-apiserver-${node}_kube-system_"*.log; do
    id=${link##*-}
    for pid in $1; do
      if grep -qsF "${id%.log}" "/proc/$pid/cgroup" && api_log_size=$(wc -c <"$link"); then api_log=$link; fi
    done
  done
}

# Comes just before SIGTERM. A server with a shutdown delay warns balancers itself, and must serve meanwhile.
prepare_to_stop() { # PIDS
  [ -z "$1" ] || follow_api_log "$1"
  if forwards || [ "$(values api-delay)" -eq 0 ]; then steer_away "$1" || true; fi
  [ -n "$1" ] && [ -n "$steered" ] || return 0
  # A connection that it has accepted is lost unless its request comes before the signal.
  if forwards; then pause=100; else pause=40; fi
  while [ "$(now)" -lt $((steered + pause)) ]; do sleep 0.05; done
}

has_drained() { [ -n "$api_log" ] && tail -c "+$api_log_size" "$api_log" | grep -qF "$(values api-drained)"; }

# Lets the requests in flight end, for as long as the kubelet would, and then cuts the watches.
finish_stopping() { # PIDS
  [ -n "$1" ] || return 0
  steer_away "$1" || true
  if [ -n "$api_log" ]; then patience=30; else patience=$(values api-patience); fi
  drain_end=$(($(now) + patience * 100))
  while alive "$1" && [ "$(now)" -lt $drain_end ] && ! has_drained; do sleep 0.05; done
  # For the last answers to leave.
  ! alive "$1" || sleep 0.2
  reap "$1" 0
}
