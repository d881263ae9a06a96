#!/bin/sh
# usage: KUBEADM IGNORED_CHECKS
# Runs the preflight phase of `kubeadm upgrade node` and prints its complaints. Exits with 3 if it fails.
set -eu
kubeadm=$1
set -- "--ignore-preflight-errors=$2"
# kubeadm takes a kubeconfig's relative paths from the working directory, and everything else from the file's own.
cd /etc/kubernetes
# Before 1.32 the phase takes no configuration, and so cannot be kept from pulling images.
if "$kubeadm" upgrade node phase preflight --help | grep -e '--config ' >/dev/null; then
  config=$(mktemp -t cpjoin-preflight.XXXXXX)
  trap 'rm -f "$config"' EXIT
  # A missing annotation is waited for as long as an API call may take.
  cat >"$config" <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
node: {imagePullPolicy: Never}
timeouts: {kubernetesAPICall: $((10 * ${CPJOIN_PACE:-1}))s}
END
  set -- "$@" --config "$config"
fi
{ timeout $((280 * ${CPJOIN_PACE:-1})) "$kubeadm" upgrade node phase preflight "$@" >/dev/null </dev/null; } 2>&1 || exit 3
