#!/bin/sh
# Functions that stop a node's static pods, once its kubelet has stopped. api_server.sh and lease.sh are put before this
# text. Keys of the input:
#   stop COMPONENT    a component to stop
#   reader POD COUNT  another static pod, and the number of its containers
# shellcheck disable=SC2154 # variables are shared with the scripts around it

stops() { values stop | grep -qx "$1"; }

stop_api_server() {
  api=$(pids kube-apiserver)
  prepare_to_stop "$api"
  signal TERM "$api"
  [ -z "$api" ] || sleep "$(values api-delay)"
  finish_stopping "$api"
  # Even with no server to stop, the next must take no request before it is ready.
  steer_away "$api" || true
}

has_data_open() { for pid in $1; do find "/proc/$pid/fd" -lname '*/member/snap/db' -o -lname '*.wal'; done 2>/dev/null | grep -q .; } # PIDS

# Once etcd has closed its data, it only waits a second for its peers to hang up.
stop_etcd() {
  etcd=$(pids etcd) patience=30 stop_end=$(($(now) + 3000 * ${CPJOIN_PACE:-1}))
  ! has_data_open "$etcd" || patience=0
  signal TERM "$etcd"
  while has_data_open "$etcd" && [ "$(now)" -lt $stop_end ]; do sleep 0.05; done
  reap "$etcd" $patience
}

stop_readers() { values reader | while read -r pod _; do end_pod "$pod"; done; }

started() { for pid in $1; do cut -d ' ' -f 22 "/proc/$pid/stat" 2>/dev/null && return; done; echo 0; } # PIDS, in hundredths

# The controller manager and the scheduler use only this node's API server. Each restart of that makes their watches wait
# four times as long, unless two minutes pass in between. By the third the node controller sees no heartbeat for
# most of a minute, and takes every worker for dead. So one that has just been through a restart starts afresh.
has_just_lost_its_server() { # COMPONENT
  stops kube-apiserver || return 1
  server_start=$(started "$(pids kube-apiserver)")
  [ "$server_start" -eq 0 ] ||
    { [ $(($(now) - server_start)) -lt 18000 ] && [ $((server_start - $(started "$(pids "$1")"))) -gt 500 ]; }
}

# The API server goes before etcd, or requests would stall.
stop_components() {
  manager='' scheduler=''
  if stops kube-controller-manager || has_just_lost_its_server kube-controller-manager; then manager=$(pids kube-controller-manager); fi
  if stops kube-scheduler || has_just_lost_its_server kube-scheduler; then scheduler=$(pids kube-scheduler); fi
  signal TERM "$manager"
  signal TERM "$scheduler"
  ! stops kube-apiserver || stop_api_server
  free_lease "$manager" >/dev/null 2>&1 </dev/null &
  ! stops etcd || stop_etcd
  reap "$manager $scheduler" 5
}
