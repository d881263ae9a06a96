#!/bin/sh
# usage: KUBECTL KUBECONFIG get PATH...
#        KUBECTL KUBECONFIG create|replace PATH
# Prints the objects that exist, as JSON, or writes the one on standard input.
set -eu
kubectl=$1 kubeconfig=$2 verb=$3
shift 3
ask() { "$kubectl" --kubeconfig="$kubeconfig" --request-timeout=20s "$verb" --raw "$@"; }
if [ "$verb" != get ]; then
  read -r object
  printf %s "$object" | ask "$1" -f - >/dev/null
  exit
fi
for path; do
  if ! { problem=$(ask "$path" 2>&1 >&3 </dev/null); } 3>&1; then
    case $problem in
    *"(NotFound)"*) ;;
    *) echo "$problem" >&2 && exit 1 ;;
    esac
  fi
done
