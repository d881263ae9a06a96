#!/bin/sh
# Functions with which a window judges its result. processes.sh, request.sh and logs() are put before this text, and window.sh after it.
# shellcheck disable=SC2154 # window.sh sets dir, node, kubelet, opened and deadline
settle_seconds=3

fail() { # COMPONENT REASON [POD]
  echo "$1 $2"
  pod=${3:-$1-${node}_kube-system}
  echo "last log lines of ${pod%_*}:"
  if [ "$1" = kubelet ]; then
    journalctl -u kubelet -n 12 -o cat --no-pager | cut -c 1-400
  else
    (set +e && logs "$pod")
  fi | sed 's/^/    /'
  exit 1
}

# A component with no health endpoint must at least have a process, which judge then sees stay.
healthy() { # COMPONENT
  probe=$(values "probe-$1")
  [ -n "$probe" ] || { [ -n "$(pids "$1")" ]; return; }
  printf '%s\n' "$probe" | { read -r address port server path && request "$address" "$port" "$server" "$path"; }
}

# Prints the runs of a component that began after a file was written. The kubelet deletes the link of all but the last.
runs_since() { find "$links" -name "$1-${node}_kube-system_$1-*.log" -newer "$2"; } # COMPONENT FILE

# One exit can be a race with a dependency. Two, the last after the dependency was there, is a container that will not run.
keeps_exiting() { # COMPONENT
  runs=$({ printf '%s\n' "${runs:-}" && runs_since "$1" "$dir/job.since"; } | sort -u)
  [ "$(printf '%s\n' "$runs" | grep -cF "/$1-")" -ge 2 ] && [ -n "$(runs_since "$1" "$dir/job.awaited")" ] &&
    [ -z "$(pids "$1")" ] && sleep 1 && [ -z "$(pids "$1")" ]
}

# A component that has come up is progress, so the next has the whole limit. That holds once for each.
await() { # COMPONENT
  case " ${awaited:-} " in
    *" $1 "*) ;;
    *) awaited="${awaited:-} $1" deadline=$(($(now) + $(values limit) * 100)) ;;
  esac
  # On a full disk the file is only touched, which is all that the judging needs.
  echo "$1" 2>/dev/null >"$dir/job.awaited" || true
  until healthy "$1"; do
    alive "$kubelet" || fail kubelet "exited after its restart"
    [ "$(now)" -lt "$deadline" ] || fail "$1" "was not healthy after $(values limit) s"
    ! keeps_exiting "$1" || fail "$1" "keeps exiting"
    nap 0.2
  done
}

# Whatever answers on its port, the component itself must run, and with the command line that was planned.
runs_as_planned() { # COMPONENT
  sum=$(values "command-$1")
  for pid in $(pids "$1"); do
    if [ -z "$sum" ] || [ "$(sha256sum 2>/dev/null <"/proc/$pid/cmdline")" = "$sum  -" ]; then return 0; fi
  done
  return 1
}

all_pids() { for component in $(values stop); do pids "$component"; done; }

await_readers() {
  values reader | while read -r pod count; do
    while [ "$(running_containers "$pod")" -lt "$count" ]; do
      [ "$(now)" -lt "$deadline" ] || fail "${pod%_*}" "did not start again" "$pod"
      nap 0.2
    done
  done
}

# An API server exits while a slow etcd opens its data. Those exits say nothing about it, but the kubelet would now wait
# up to five minutes before the next start. A new kubelet has forgotten them.
forgive_api_server() {
  [ -z "${forgiven:-}" ] || return 0
  forgiven=yes
  stops etcd && [ "$(now)" -gt $((opened + 2000)) ] || return 0
  runs=
  : >"$dir/job.since"
  [ -n "$(pids kube-apiserver)" ] || start_kubelet
}

# Starts over if a container restarts before it has settled.
judge() {
  if [ -n "$(values probe-etcd)" ] || stops etcd; then await etcd; fi
  [ -z "$(values probe-etcd)" ] || note etcd-up
  forgive_api_server
  await kube-apiserver
  echo "ready $(date +%s.%N)" >>"$dir/job.times"
  settled=$(($(now) + settle_seconds * 100))
  await kube-controller-manager
  await kube-scheduler
  running=$(all_pids)
  # Only now, since they may need the API server to start.
  [ -e "$dir/job.readers" ] || { note readers && stop_readers; }
  # A kubelet that started without its API server backs off for many seconds; a new one connects at once.
  ! stops kube-apiserver || start_kubelet
  await kubelet
  await_readers
  while [ "$(now)" -lt $settled ]; do sleep 0.1; done
  for component in $(values stop); do
    if runs_as_planned "$component"; then continue; fi
    [ -z "$(pids "$component")" ] ||
      fail "$component" "runs with other flags than were planned; another file in /etc/kubernetes/manifests may define it"
    [ "$(now)" -lt "$deadline" ] || fail "$component" "does not run"
    ! keeps_exiting "$component" || fail "$component" "keeps exiting"
    running=missing
  done
  [ "$(all_pids)" != "$running" ] || return 0
  [ "$(now)" -lt "$deadline" ] || fail kube-apiserver "or another component kept restarting"
  judge
}

# A kubelet can serve for a moment, and only then fail to start its container manager.
judge_kubelet() {
  sleep $settle_seconds
  alive "$kubelet" || fail kubelet "exited after its restart"
}
