#!/bin/sh
# usage: KUBECTL KUBECONFIG SERVER, with a "RESOURCE NAMESPACE NAME..." a line on stdin, and tabs between the words
# Has the API server store each object again. It does that for an empty patch if the object has an old key, and changes
# nothing in the object. Prints why some could not be written; etcd has the last word on that.
set -euf
cache=$(mktemp -d /run/cpjoin-rewrite.XXXXXX)
trap 'rm -rf "$cache"' EXIT
kubectl=$1 kubeconfig=$2 server=$3
IFS=$(printf '\t')
while read -r resource namespace names; do
  # shellcheck disable=SC2086 # one word per name
  "$kubectl" --kubeconfig="$kubeconfig" --server="$server" --cache-dir="$cache" --request-timeout=30s \
    --namespace="$namespace" patch --type=merge --patch='{}' -- "$resource" $names 2>&1 >/dev/null </dev/null || true
done | awk '!/^Warning:/ && (!/\(NotFound\)/ || /namespaces "/)' | tail -n 3 | cut -c 1-400
