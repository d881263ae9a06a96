#!/bin/sh
# usage: NODE COMMAND..., with a "KEY VALUE" a line on stdin. processes.sh is put before this text.
# Runs the command, which deletes the API server's manifest, and returns when that server has ended.
set -eu
# shellcheck disable=SC2034 # processes.sh reads it
node=$1 input=$(cat)
shift
listens() { for pid in $api; do ! ss -Hltnp | grep -qF "pid=$pid," || return 0; done; return 1; }

api=$(pids kube-apiserver) delay=$(values api-delay)
[ -z "$api" ] || [ "$delay" -gt 0 ] || refuse_connections
"$@" || { accept_connections && exit 1; }
# The kubelet must be the one to stop it. Signalled sooner, it would be started again.
end=$(($(now) + (delay + 30) * 100))
while listens && [ "$(now)" -lt $end ]; do sleep 0.1; done
# Requests in flight end within this time. The API server would wait far longer, for watches.
reap "$api" 2
accept_connections
echo "the API server on $node has ended"
