#!/bin/sh
# usage: apply|undo|undone GUARD_DIR
# Stops the kubelet and some static pods, swaps files, starts them again and judges the result.
# GUARD_DIR/job.in has a "KEY VALUE" a line; window.go writes it. api_server.sh, lease.sh, stop.sh and window_judge.sh
# are put before this text.
# shellcheck disable=SC2034,SC2154 # variables are shared with those
set -eu
dir=$2
take_input "$(cat "$dir/job.in")"
node=$(values node)
etcd_manifest=/etc/kubernetes/manifests/etcd.yaml

# Leaves a mark that an undo finds, even after a power cut. Without -d, uutils' sync flushes the whole machine.
note() { : >"$dir/job.$1" && sync -d -- "$dir/job.$1" "$dir"; }

# The kubelet goes first, or it would restart what we stop.
stop_all() {
  systemctl stop kubelet
  echo "stopped $(date +%s.%N)" >"$dir/job.times"
  stop_components
}

each_file() { # FUNCTION, which is given SOURCE TEMPORARY DESTINATION, for all files side by side
  workers='' failed=0
  while read -r key source destination; do
    [ "$key" = put ] || continue
    with_file "$1" "$source" "$destination" &
    workers="$workers $!"
  done <"$dir/job.in"
  for worker in $workers; do wait "$worker" || failed=1; done
  return $failed
}

with_file() { # FUNCTION SOURCE DESTINATION
  real=$(realpath -m -- "$3")
  "$1" "$2" "${real%/*}/.cpjoin-${real##*/}" "$real"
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
  sync -d -- "$2"
}
swap() { mv -fT -- "$2" "$3" && sync -d -- "${3%/*}/"; }
clear_away() { rm -f -- "$2"; }
replace() { lay_out "$@" && { [ "$(stat -c %d:%i -- "$2")" = "$(stat -c %d:%i -- "$3")" ] || swap "$@"; } && clear_away "$@"; }

start_kubelet() {
  systemctl restart kubelet
  kubelet=$(systemctl show -p MainPID --value kubelet)
}

# Fails, with nothing stopped yet, if the node is not as the plan found it.
look_before() {
  values expect | while read -r sum path; do
    [ "$(sha256sum <"$path")" = "$sum  -" ] || { echo "$path has changed since the plan was made; run the command again"; exit 1; }
  done
  # The old process would go on answering for the new one.
  for component in $(values stop); do
    if [ -z "$(pids "$component")" ] && [ -n "$(pod_pids "$component-${node}_kube-system")" ]; then
      echo "the pod of $component runs, but no process in it has that name, so it cannot be restarted" && exit 1
    fi
  done
}

swap_while_stopped() {
  : >"$dir/kubelet"
  sync -d -- "$dir/kubelet" "$dir"
  stop_all
  each_file swap
  [ -z "$(values meanwhile)" ] || values meanwhile | xargs -d '\n' env >/dev/null || true
  : >"$dir/job.since"
  systemctl reset-failed kubelet 2>/dev/null || true
  start_kubelet
}

swap_under_kubelet() {
  kubelet=$(systemctl show -p MainPID --value kubelet) old=$(all_pids)
  : >"$dir/job.since"
  each_file swap
  reap "$old" 60
}

# The last member to reach a new etcd minor goes back only if it never came up, and so never raised the cluster's version.
take_etcd_back() {
  [ -e "$dir/job.etcd-before" ] && [ ! -e "$dir/job.etcd-up" ] || return 0
  with_file replace "$dir/job.etcd-before" $etcd_manifest
  touch "$dir/job.since" "$dir/job.awaited"
}

# A member may have raised the version in a moment that no probe saw. The old etcd then refuses the data, and harms nothing.
see_old_etcd_start() {
  [ -e "$dir/job.etcd-before" ] && [ ! -e "$dir/job.etcd-up" ] || return 0
  deadline=$(($(now) + $(values limit) * 100))
  until healthy etcd || [ "$(now)" -ge $deadline ]; do
    if keeps_exiting etcd; then
      note etcd-up
      systemctl stop kubelet
      with_file replace "$(values raises-etcd)" $etcd_manifest
      systemctl start kubelet
      return
    fi
    sleep 0.2
  done
}

case $1 in
  apply)
    look_before
    # First, so that connections which the server has accepted have their time while the files are laid out.
    ! forwards || steer_away "$(pids kube-apiserver)" || { echo "it could not forward its API port" && exit 1; }
    mkdir -p "$links"
    each_file lay_out
    if [ -n "$(values raises-etcd)" ]; then
      cp -pL -- $etcd_manifest "$dir/job.etcd-new"
      sync -d -- "$dir/job.etcd-new"
      mv -- "$dir/job.etcd-new" "$dir/job.etcd-before"
    fi
    if [ -n "$(values keep-kubelet)" ]; then swap_under_kubelet; else swap_while_stopped; fi
    opened=$(now)
    deadline=$((opened + $(values limit) * 100))
    if [ -n "$(values probe-kubelet)" ]; then judge; else judge_kubelet; fi
    [ -z "$steered" ] || steer await 15
    [ ! -e "$dir/job.times" ] || cat "$dir/job.times"
    ;;
  undo)
    each_file clear_away || true
    if [ -e "$dir/kubelet" ]; then
      stop_all
      [ ! -e "$dir/job.readers" ] || stop_readers
      take_etcd_back
    elif forwards; then
      steer stop
    fi
    ;;
  undone) [ ! -e "$dir/kubelet" ] || see_old_etcd_start ;;
esac
