#!/bin/sh
# usage: KUBECTL KUBECONFIG SERVER
# Prints one API server's samples of the deprecated-API metric, so that the other megabytes stay on the node.
set -eu
metrics=$("$1" --kubeconfig="$2" --server="$3" --request-timeout=20s get --raw /metrics)
printf '%s\n' "$metrics" | grep '^apiserver_requested_deprecated_apis{' || [ $? = 1 ]
