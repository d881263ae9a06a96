#!/bin/sh
# usage: POD..., each as NAME_NAMESPACE. processes.sh is put before this text.
# Kills the pods' processes. With the API down there is no client to wait for, and etcd has synced all that it promised.
set -eu
# shellcheck disable=SC2034 # processes.sh reads it
input=
running=$(for pod; do pod_pids "$pod"; done | cut -d ' ' -f 1)
reap "$running" 0
