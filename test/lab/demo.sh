#!/usr/bin/env bash
# Starts the lab and promotes its two workers. `make demo` runs this as root.
# usage: demo.sh DIR, where DIR holds lab and kubectl-cpjoin
set -euo pipefail
lab=${1:?usage: demo.sh DIR}/lab
sudo=${SUDO_USER:+sudo }

show() {
  printf '\n$ %s\n' "$*"
  # Whatever the plugin saves in its working directory stays out of the source tree.
  "$lab" ws env --chdir="$(dirname "$lab")" "$@"
}

"$lab" up --workers 2
trap 'printf "\nThe lab is still up. Remove it with:\n\n    make lab-down\n"' EXIT

show kubectl get nodes
show kubectl cpjoin node n2 n3 --yes
show kubectl get nodes
show kubectl get pods --namespace kube-system --selector tier=control-plane --output wide

cat <<TEXT

Try more (docs/lab.md has the rest):

    $sudo$lab ws kubectl cpjoin --help
    $sudo$lab join 4                                # another worker
    $sudo$lab ws kubectl cpjoin node n4 --dry-run   # the plan for it
    $sudo$lab kill 1                                # power off the first control-plane node
    $sudo$lab ws kubectl get nodes                  # the cluster still answers
TEXT
