#!/bin/sh
# usage: NODE COMMAND..., with a "KEY VALUE" a line on stdin. processes.sh, request.sh and api_server.sh are put before this text.
# Runs the command, which deletes or replaces the API server's manifest, and returns when that server has ended.
# Where it forwards, that goes on until the next one is ready. More keys:
#   probe-endpoint   the controlPlaneEndpoint's /readyz
#   endpoint-tries   how many good answers in a row show that a balancer no longer picks this server
# shellcheck disable=SC2034,SC2154 # variables are shared with those scripts
set -eu
node=$1
take_input "$(cat)"
shift
listens() { for pid in $api; do ! ss -Hltnp | grep -qF "pid=$pid," || return 0; done; return 1; }

# During its shutdown delay this server alone fails /readyz, which shows whether the endpoint still leads here.
# The longer that took, the longer another instance of the balancer may lag.
endpoint_has_let_go() {
  if ! values probe-endpoint | { read -r address port server path && request "$address" "$port" "$server" "$path"; }; then
    last_led=$(now) answers=0
  fi
  [ -n "$last_led" ] && [ $((answers += 1)) -gt "$(values endpoint-tries)" ] &&
    [ "$(now)" -ge $((last_led + 200 + (last_led - began) / 3)) ]
}

clients_are_silent() {
  sockets=$(ss -Htin state established "sport = :$(values api-port) and not dst 127.0.0.0/8 and not dst [::1]") &&
    ! printf '%s\n' "$sockets" | grep -F ' rto:' | grep -qvE ' lastrcv:[0-9]{4}'
}

# This very request counts as one.
executes_nothing() {
  as_admin get --raw /metrics 2>/dev/null | grep '^apiserver_flowcontrol_current_executing_requests{' | {
    seen='' executing=0
    while read -r _ count; do seen=yes executing=$((executing + count)); done
    [ -n "$seen" ] && [ $executing -le 1 ]
  }
}

# A busy client needs the GOAWAY that the server sends only at the end of its delay.
nobody_would_notice() {
  { forwards || endpoint_has_let_go; } && clients_are_silent && executes_nothing && clients_are_silent
}

api=$(pids kube-apiserver) delay=$(values api-delay) delaying='' last_led='' answers=0
! forwards || steer_away "$api"
[ -z "$api" ] || prepare_to_stop "$api"
"$@" || { steer stop && exit 1; }
# The kubelet must be the one to stop it. Signalled sooner, it would be started again.
began=$(now)
while listens && [ "$(now)" -lt $((began + (delay + 30) * 100)) ]; do
  if [ -n "$delaying" ]; then
    ! nobody_would_notice || reap "$api" 0
  elif [ "$delay" -gt 0 ] && ! as_admin get --raw /readyz/shutdown >/dev/null 2>&1; then
    delaying=yes
  fi
  nap 0.1
done
! alive "$api" || finish_stopping "$api"
forwards || steer stop
echo "the API server on $node has ended"
