#!/bin/sh
# usage: apply|undo GUARD_DIR
# Stops the kubelet and some static pods, swaps files, starts them again and judges the result.
# GUARD_DIR/job.in has a "KEY VALUE" a line; window.go writes it. logs() and processes.sh are put before this text.
set -eu
dir=$2
settle_seconds=3

values() { while IFS= read -r line; do [ "${line%% *}" != "$1" ] || printf '%s\n' "${line#* }"; done <"$dir/job.in"; }
stops() { grep -qx "stop $1" "$dir/job.in"; }
node=$(values node)

stop_api_server() {
  api=$(pids kube-apiserver) delay=$(values api-delay)
  [ -n "$api" ] || return 0
  [ "$delay" -gt 0 ] || refuse_connections
  signal TERM "$api"
  sleep "$delay"
  # Requests in flight end within this time. The API server would wait a minute more, for watches.
  reap "$api" 2
  accept_connections
}

# The kubelet goes first, or it would restart what we stop. The API server goes before etcd, or requests would stall.
stop_all() {
  systemctl stop kubelet
  echo "stopped $(date +%s.%N)" >"$dir/job.times"
  clients=
  for component in kube-controller-manager kube-scheduler; do
    ! stops $component || clients="$clients $(pids $component)"
  done
  signal TERM "${clients# }"
  ! stops kube-apiserver || stop_api_server
  if stops etcd; then
    etcd=$(pids etcd)
    signal TERM "$etcd"
    reap "$etcd" 30
  fi
  reap "$clients" 5
}

each_file() { # FUNCTION, which is given SOURCE TEMPORARY DESTINATION, for all files side by side
  workers='' failed=0
  while read -r key source destination; do
    [ "$key" = put ] || continue
    (
      destination=$(realpath -m -- "$destination")
      "$1" "$source" "${destination%/*}/.cpjoin-${destination##*/}" "$destination"
    ) &
    workers="$workers $!"
  done <"$dir/job.in"
  for worker in $workers; do wait "$worker" || failed=1; done
  return $failed
}

# Whatever can fail for lack of space happens here, while everything still runs.
lay_out() {
  [ -d "${3%/*}" ] || mkdir -p -- "${3%/*}"
  [ ! -e "$2" ] || rm -f -- "$2"
  ln -- "$1" "$2" 2>/dev/null || cp -p -- "$1" "$2"
  if [ -e "$3" ]; then
    chown --reference="$3" -- "$2"
    chmod --reference="$3" -- "$2"
    [ ! -e /sys/fs/selinux/enforce ] || chcon --reference="$3" -- "$2" 2>/dev/null || true
  fi
  sync -- "$2"
}
swap() { mv -fT -- "$2" "$3" && sync -- "${3%/*}/"; }
clear_away() { rm -f -- "$2"; }

start_kubelet() {
  systemctl restart kubelet
  kubelet=$(systemctl show -p MainPID --value kubelet)
}

fail() { # COMPONENT REASON
  echo "$1 $2"
  echo "last log lines of $1-$node:"
  if [ "$1" = kubelet ]; then
    journalctl -u kubelet -n 12 -o cat --no-pager | cut -c 1-400
  else
    (set +e && logs "$1-$node")
  fi | sed 's/^/    /'
  exit 1
}

# kubectl comes last, since each run takes a tenth of a second from components that are starting.
answers() { # HOST PORT SERVER PATH
  if command -v curl >/dev/null; then
    case $(curl -q -gsk --noproxy '*' --max-time 3 -o /dev/null -w '%{http_code}' -- "$3$4") in
      200) return 0 ;;
      401 | 403) ;;
      *) return 1 ;;
    esac
  fi
  # shellcheck disable=SC2016 # bash expands them
  timeout 2 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null &&
    "$(values kubectl)" --kubeconfig /etc/kubernetes/admin.conf --server "$3" --insecure-skip-tls-verify \
      --request-timeout 3s get --raw "$4" >/dev/null 2>&1 </dev/null
}

# One exit can be a race with a dependency; two is a container that will not run.
keeps_exiting() { # COMPONENT
  runs=0
  for log in /var/log/pods/kube-system_"$1-$node"_*/"$1"/*.log; do
    # shellcheck disable=SC3013 # every shell in use has -nt
    [ ! "$log" -nt "$dir/job.since" ] || runs=$((runs + 1))
  done
  [ $runs -ge 2 ] && [ -z "$(pids "$1")" ] && sleep 1 && [ -z "$(pids "$1")" ]
}

await() { # COMPONENT
  probe=$(values "probe-$1")
  [ -n "$probe" ] || return 0
  set -f
  # shellcheck disable=SC2086 # four words
  set -- "$1" $probe
  set +f
  until answers "$2" "$3" "$4" "$5"; do
    alive "$kubelet" || fail kubelet "exited after its restart"
    [ "$(now)" -lt "$deadline" ] || fail "$1" "was not healthy after $(values limit) s"
    ! keeps_exiting "$1" || fail "$1" "keeps exiting"
    sleep 0.2
  done
}

all_pids() { for component in $(values stop); do pids "$component"; done; }

# Starts over if a container restarts before it has settled.
judge() {
  [ "$(now)" -lt "$deadline" ] || fail kube-apiserver "or another component kept restarting"
  await etcd
  await kube-apiserver
  echo "ready $(date +%s.%N)" >>"$dir/job.times"
  settled=$(($(now) + settle_seconds * 100))
  await kube-controller-manager
  await kube-scheduler
  running=$(all_pids)
  # A kubelet that started without its API server backs off for many seconds; a new one connects at once.
  ! stops kube-apiserver || start_kubelet
  await kubelet
  while [ "$(now)" -lt $settled ]; do sleep 0.1; done
  [ "$(all_pids)" = "$running" ] || judge
}

# A kubelet can serve for a moment, and only then fail to start its container manager.
judge_kubelet() {
  sleep $settle_seconds
  alive "$kubelet" || fail kubelet "exited after its restart"
}

swap_while_stopped() {
  : >"$dir/kubelet"
  sync "$dir/kubelet" "$dir"
  stop_all
  each_file swap
  : >"$dir/job.since"
  systemctl reset-failed kubelet 2>/dev/null || true
  start_kubelet
}

swap_under_kubelet() {
  kubelet=$(systemctl show -p MainPID --value kubelet) old=$(all_pids)
  each_file swap
  reap "$old" 60
  : >"$dir/job.since"
}

case $1 in
  apply)
    values expect | while read -r sum path; do
      [ "$(sha256sum <"$path")" = "$sum  -" ] || { echo "$path has changed since the plan was made; run the command again"; exit 1; }
    done
    each_file lay_out
    if [ -n "$(values keep-kubelet)" ]; then swap_under_kubelet; else swap_while_stopped; fi
    deadline=$(($(now) + $(values limit) * 100))
    if [ -n "$(values probe-kubelet)" ]; then judge; else judge_kubelet; fi
    cat "$dir/job.times"
    ;;
  undo)
    each_file clear_away || true
    [ ! -e "$dir/kubelet" ] || stop_all
    accept_connections
    ;;
esac
